"""Worker processes, the Dask back end, and the journal of resumable jobs."""
