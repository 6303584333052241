"""Plans: the circuits that answer a question, and the map from their values to the answer."""
