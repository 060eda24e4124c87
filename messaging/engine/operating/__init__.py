"""What operators can see and do. Whether they may is checked by their callers."""
