"""The least-squares cost of a linear model, and its derivatives, from one pass over the data."""
