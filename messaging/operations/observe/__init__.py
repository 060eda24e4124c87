"""Looking at messages, figures and the broker. None of it changes a message."""
