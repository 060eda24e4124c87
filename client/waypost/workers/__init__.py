"""Message-driven workers: functions that a container calls with each message."""
