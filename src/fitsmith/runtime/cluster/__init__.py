"""Workers on a Dask cluster.

A job passes from `facade` (the caller's thread) through `dispatch` (a thread beside it) to `host`
(in a Dask worker) and `relay` (a process beside that), which runs it on ordinary local workers.
"""
