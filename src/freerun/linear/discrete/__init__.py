"""Discrete-time polynomial models, on the engine of the continuous-time ones."""
