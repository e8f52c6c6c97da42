"""HTTP for targets and models: one attempt at a time, with every failure named."""
