"""One histogram tree grower, and the forests and boosters built on it."""
