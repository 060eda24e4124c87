"""What the blocking client and the asyncio client share of their public objects."""
