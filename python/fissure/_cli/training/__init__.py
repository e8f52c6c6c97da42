"""Tuning a small model into a judge: a supervised warm-up, then GRPO."""
