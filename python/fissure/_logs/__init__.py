"""Seeds from production logs: read, masked, merged and sampled."""

from fissure._logs.drawing import Drawn, draw_seeds, write_seeds

__all__ = ["Drawn", "draw_seeds", "write_seeds"]
