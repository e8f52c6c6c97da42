"""Two scripted agents whose bugs lie deep in a conversation, and the benchmark on them."""
