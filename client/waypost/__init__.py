"""The Waypost client."""
