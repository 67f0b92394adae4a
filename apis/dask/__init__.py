"""The API of Dask's operator."""
