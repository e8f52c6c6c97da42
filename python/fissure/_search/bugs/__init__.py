"""From findings to bugs: learning their causes, grouping them, and putting each into words."""
