"""Fits as JSON files. The format is described in docs/saved-format.md."""
