"""AMQP 1.0: the gateway for Qpid JMS, Proton, rhea, go-amqp and their like."""
