"""From a Model to the evidence at each count: by enumeration, or by sampling."""
