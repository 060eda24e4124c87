"""OpenWire, STOMP and JNDI, through the clients that people use."""
