"""Declaring message-driven handlers. `waypost.workers` runs them."""
