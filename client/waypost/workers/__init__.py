"""The worker: it connects each declared handler, and calls it inside a transaction."""
