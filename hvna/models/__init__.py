"""Models that answer questions and say where they looked."""
