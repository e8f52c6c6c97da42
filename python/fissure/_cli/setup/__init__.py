"""Before a run: writing a first config, checking one, and showing what it would send."""
