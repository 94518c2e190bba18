"""The replay buffer: shared memory that every worker reads, and of which each writes one shard."""
