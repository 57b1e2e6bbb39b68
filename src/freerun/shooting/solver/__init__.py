"""One descent, from one start."""
