"""The blocking client. Import its names from `waypost`."""
