"""airweft: a GPU-accelerated backend, with a CPU fallback, for air-quality networks."""

__version__ = "0.1.0"
