"""Every term of the Bayes factor, for one study or many."""
