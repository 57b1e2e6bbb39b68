"""Which starts and descents to try, and which of their ends is the answer."""
