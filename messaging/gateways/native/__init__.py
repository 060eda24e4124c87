"""The native protocol, whose frames are in `waypost.wire.frames`."""
