"""Optional analyses that run the model again."""
