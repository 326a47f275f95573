"""Image features: readers of raw files, and the shard store."""
