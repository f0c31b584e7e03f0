"""Priors as JSON files."""
