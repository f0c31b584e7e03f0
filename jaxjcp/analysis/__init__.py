"""Analyses that take several priors, or build one from others."""
