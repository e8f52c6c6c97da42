"""A run: the search, the calls and the checking of findings, recorded in one SQLite file."""
