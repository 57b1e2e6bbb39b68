"""The front doors: check the arguments, call an engine, build a fit."""
