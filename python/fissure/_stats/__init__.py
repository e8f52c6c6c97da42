"""Estimates with their intervals. Every interval is at 95%."""
