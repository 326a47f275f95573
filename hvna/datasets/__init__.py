"""Questions, answers and images."""
