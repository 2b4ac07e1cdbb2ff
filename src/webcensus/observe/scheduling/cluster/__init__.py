"""Running shards on a dask.distributed cluster."""
