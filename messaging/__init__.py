"""Messages: the store, the engine and the gateways."""
