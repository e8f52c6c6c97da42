"""From a config file, or the arguments of `fissure.run`, to a `Job`.

`load` reads a whole config, and `digests` says what its rules and target are. `bind` also serves
`Search` and every command, so this package imports nothing by itself.
"""
