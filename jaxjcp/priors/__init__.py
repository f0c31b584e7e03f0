"""Priors and posteriors: values whose methods validate, delegate and report."""
