"""Tell which variants of two lists are the same, and whether they count the same allele."""
