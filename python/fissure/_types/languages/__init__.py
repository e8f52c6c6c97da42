"""The languages that fissure can write in, one TOML file each, and telling a text's language."""
