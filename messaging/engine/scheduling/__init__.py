"""Messages that are sent again and again: those that ask for it, and the registry's schedules."""
