"""Image features, as they are published or computed, and as shards."""
