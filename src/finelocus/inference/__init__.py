"""From a Locus to a Fit."""
