"""Choosing a structure."""
