"""The engine that estimates the parameters of formulas."""
