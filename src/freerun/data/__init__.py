"""Records, and reading them from files."""
