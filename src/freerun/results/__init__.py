"""A fit: its scores, its validation and its presentation."""
