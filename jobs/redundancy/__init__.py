"""Which monitors could close, and what would be lost."""
