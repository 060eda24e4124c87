"""What the passing of time asks of a node."""
