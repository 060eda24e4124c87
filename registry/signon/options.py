"""How the providers are set up. The server's environment gives these. Imports no Django."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class OidcOptions:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    audience: str
    scopes: str
    name_claim: str
    groups_claim: str  # dots lead into nested claims


@dataclass(frozen=True)
class LdapOptions:
    host: str
    port: int
    tls: str  # "ldaps", "starttls", or empty on loopback
    ca_file: str
    base: str
    bind_dn: str
    bind_password: str = field(repr=False)
    name_attribute: str
    user_filter: str
    group_filter: str  # with {dn} and {name} for the user's
