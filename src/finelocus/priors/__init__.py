"""Priors on effects, counts and configurations."""
