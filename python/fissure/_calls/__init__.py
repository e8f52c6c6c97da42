"""How any paid call is made: in a pool, under a deadline, retried, and charged to the run."""
