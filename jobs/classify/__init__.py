"""The classifier study."""
