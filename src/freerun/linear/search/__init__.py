"""From no start to the best minimum, and whether that is beyond doubt."""
