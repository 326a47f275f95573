"""A study of drawn shapes, with simulated gaze."""
