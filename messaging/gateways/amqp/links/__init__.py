"""The kinds of link that a client can attach."""
