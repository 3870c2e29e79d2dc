"""What can be learnt from finished fits."""
