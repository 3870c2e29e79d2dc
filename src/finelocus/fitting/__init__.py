"""From loci and priors to results."""
