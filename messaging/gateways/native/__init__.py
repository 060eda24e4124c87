"""The native protocol, whose frames are in `waypost.frames`."""
