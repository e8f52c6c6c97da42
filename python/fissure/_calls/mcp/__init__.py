"""The Model Context Protocol: servers of tools, and the proxy that stands before them."""
