"""Optimisation and linear algebra that know no model."""
