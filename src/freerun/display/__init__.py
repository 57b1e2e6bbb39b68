"""Drawing and formatting of plain arrays and tables."""
