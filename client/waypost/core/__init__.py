"""The client's state machine. It does no I/O: `waypost.sync` and `waypost.aio` drive it."""
