"""Deleting, moving and retrying messages, as jobs that can be watched and undone."""
