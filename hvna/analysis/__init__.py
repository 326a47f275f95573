"""From maps and answers to scores, statistics and comparisons."""
