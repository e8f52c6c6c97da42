"""Reading and writing users' files: text, tables, YAML and JSON, seeds, logs and transcripts.

They are read as people really save them, with errors that name the place.
"""
