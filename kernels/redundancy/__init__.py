"""Vector autoregressions, fuzzy k-medoids, and the rebuilding of closed monitors."""
