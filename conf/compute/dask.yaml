# The workers of a Dask cluster. Needs the extra `dask`.
backend: dask
