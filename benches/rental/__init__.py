"""A help desk that answers in prose, with six weaknesses that `init` and `run` are to find."""
