"""Keeps the timeline's records, first in a stream and then in volumes, and finds them again."""
