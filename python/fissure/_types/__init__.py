"""The project's words as types and protocols. Nothing here does I/O."""
