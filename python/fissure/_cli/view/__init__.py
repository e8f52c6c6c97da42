"""`fissure view`: a local page over run files."""
