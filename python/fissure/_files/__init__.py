"""Reading users' files as people really save them, with errors that name the place."""
