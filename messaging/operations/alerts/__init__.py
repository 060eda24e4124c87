"""Alerts: finding trouble, keeping its history, and telling the notifiers."""
