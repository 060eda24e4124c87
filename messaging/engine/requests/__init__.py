"""What the broker answers when a message is sent to one of ActiveMQ's reserved names."""
