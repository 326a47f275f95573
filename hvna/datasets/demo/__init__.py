"""The demo study: drawn scenes, questions about them, and simulated gaze."""
