"""Production logs: their conversations, for `score`, and seeds drawn from them and masked."""
