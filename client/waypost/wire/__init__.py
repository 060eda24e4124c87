"""The native protocol: its frames, and how they become bytes."""
