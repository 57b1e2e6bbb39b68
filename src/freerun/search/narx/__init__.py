"""Finding a polynomial difference equation: which terms, and their coefficients."""
