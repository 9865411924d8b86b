"""Slow, obvious versions of the kernels, in float64."""
