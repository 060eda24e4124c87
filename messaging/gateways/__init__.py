"""The protocols. Each only translates to calls on the engine."""
