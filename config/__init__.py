"""Settings, entry points and the supervisor."""
