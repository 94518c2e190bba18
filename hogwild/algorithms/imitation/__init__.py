"""Learning from an expert: from stored demonstrations, or from its advice in running environments."""
