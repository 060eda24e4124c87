"""The values that all layers share. Nothing here knows Redis, Django or the engine."""
