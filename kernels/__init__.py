"""Arrays in, arrays out: JAX, Numba and CuPy. No xarray, files or Dask."""
