"""From published files to a network."""
