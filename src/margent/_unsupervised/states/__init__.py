"""From unlabelled chains to a model: the choice among kinds of state, gaps and known states."""
