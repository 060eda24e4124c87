"""The messaging rules. Gateways call `Node` and `Connection`; nothing here knows a protocol."""
