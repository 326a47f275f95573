"""Targets, losses and the trainer."""
