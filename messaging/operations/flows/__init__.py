"""The map: who sends through which names to which destinations, and who consumes."""
