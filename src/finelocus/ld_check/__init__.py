"""Compare the statistics with the LD, and repair what can be repaired."""
