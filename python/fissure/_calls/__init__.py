"""Making a paid call: pooled, retried and charged, over `http`, to a `chat` model or to Python.

An agent's `tools` are recorded here too, and struck by `faults`.
"""
