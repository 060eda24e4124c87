"""From a ready message to its consumer, and on to its outcome."""
