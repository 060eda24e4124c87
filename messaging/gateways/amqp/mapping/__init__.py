"""AMQP messages as envelopes, and back, by the conventions of Qpid JMS."""
