"""Messages in Redis: the keys, the Lua that changes them, and the links that carry it."""
