"""The `fissure` command. Each command is a module with `configure(parser)` and `main(args)`."""
