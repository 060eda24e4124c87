"""Signing on through an identity provider: OpenID Connect, LDAP, or a client certificate."""
