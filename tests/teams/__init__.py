"""Teams, quotas, policies and declared subscriptions, on a real server."""
