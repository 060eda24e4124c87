"""OpenWire, the protocol of the ActiveMQ Classic JMS client: version 12, loosely encoded."""
