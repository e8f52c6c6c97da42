"""Ground truth for causes and their rates: apps that fail part of the time, in known places."""
