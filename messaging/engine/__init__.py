"""Every rule of messaging. Gateways enter by `session`, and operations by `admin`."""
