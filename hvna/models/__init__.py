"""The model interface, and all that knows an architecture."""
