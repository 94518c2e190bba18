"""The one replay: shared memory that each worker writes a shard of, and all read."""
