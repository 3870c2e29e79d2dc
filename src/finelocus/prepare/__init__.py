"""From files to a Locus."""
