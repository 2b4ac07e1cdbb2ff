"""Running shards of work on processes or on a cluster."""
