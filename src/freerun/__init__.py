"""Fit dynamic models whose free run matches the measurements."""
