"""Benchmarks of the search, and the apps that they run on."""
