"""Equations as text: parsed, checked, differentiated and compiled. The text is never run."""
