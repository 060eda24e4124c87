"""From a send to the operation that stores it."""
