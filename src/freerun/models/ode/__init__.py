"""Differential equations as a step: one compiled integrator that calls any right-hand side."""
