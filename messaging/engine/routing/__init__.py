"""Where a message goes: addresses, routes and subscriptions."""
