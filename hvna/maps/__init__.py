"""From weighted boxes to 2D maps, and from one map size to another."""
