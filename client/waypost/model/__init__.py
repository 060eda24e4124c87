"""The values that applications and the broker both use: destinations, messages and settings."""
