"""What the errors of a fit say, whichever engine made it: which terms to keep, and what to add."""
