"""Models that run in this process, each loaded on first use, and what labels teach a judge.

The models infer, embed, give gradients, speak and hear. Calibrations and trained judges are here
because commands write them and judges read them. `overlap` compares words, with no model.
"""
