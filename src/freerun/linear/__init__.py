"""The engine that estimates linear models."""
