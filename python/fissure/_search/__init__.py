"""`Search`: ask and tell on the Rust core. Nothing here does I/O."""
