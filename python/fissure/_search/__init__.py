"""`Search`: ask and tell on the Rust core. It makes no call."""
