"""The registry's REST API, and the logins and error format that all of /api/v1 shares."""
