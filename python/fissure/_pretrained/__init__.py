"""Pretrained models that run in this process. Each is loaded on first use."""
