"""Mending a system prompt: a model drafts, code vets, and a comparison decides."""
