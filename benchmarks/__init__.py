"""Measurements. docs/performance.md has the method and the latest figures."""
