"""Where a message has been: `gathering` finds its records, and `stories` tells them as steps."""
