"""Exponential families, their coordinates, and what they may declare."""
