"""Seeds from production logs: read, masked, merged and sampled."""
