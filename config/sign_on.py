"""The variables that set up identity providers, read and checked. Imports no Django."""

import ipaddress
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import SplitResult, unquote, urlsplit

from config.environment import StartError
from registry import units
from registry.signon.options import LdapOptions, OidcOptions

_GROUP_FILTER = "(|(member={dn})(uniqueMember={dn})(memberUid={name}))"


@dataclass(frozen=True)
class SignOn:
    oidc: OidcOptions | None
    ldap: LdapOptions | None
    recheck_seconds: float

    @classmethod
    def read(cls, env: Mapping[str, str] = os.environ) -> "SignOn":
        try:
            recheck_ms = units.span_ms(env.get("WAYPOST_SIGN_ON_RECHECK", "").strip() or "1min")
        except ValueError as error:
            raise StartError(f"WAYPOST_SIGN_ON_RECHECK: {error}") from None
        if recheck_ms < 1000:
            raise StartError(
                "WAYPOST_SIGN_ON_RECHECK must be a span of at least 1s, with its unit."
            )
        return cls(_oidc(env), _ldap(env), recheck_ms / 1000)


def _oidc(env: Mapping[str, str]) -> OidcOptions | None:
    def get(name: str, default: str = "") -> str:
        return env.get(f"WAYPOST_OIDC_{name}", "").strip() or default

    if not (issuer := get("ISSUER")):
        return None
    url = _url("WAYPOST_OIDC_ISSUER", issuer, "https", "http")
    if url.scheme == "http" and not _is_loopback(url):
        raise StartError("WAYPOST_OIDC_ISSUER must start with https://, unless it is on loopback.")
    if not (get("CLIENT_ID") and get("CLIENT_SECRET")):
        raise StartError(
            "OpenID Connect needs WAYPOST_OIDC_CLIENT_ID and WAYPOST_OIDC_CLIENT_SECRET."
        )
    _require("WAYPOST_OIDC_ISSUER", "authlib", "oidc")
    return OidcOptions(
        issuer=issuer,
        client_id=get("CLIENT_ID"),
        client_secret=get("CLIENT_SECRET"),
        audience=get("AUDIENCE", "waypost"),
        scopes=get("SCOPES", "openid profile"),
        name_claim=get("NAME_CLAIM", "preferred_username"),
        groups_claim=get("GROUPS_CLAIM", "groups"),
    )


def _ldap(env: Mapping[str, str]) -> LdapOptions | None:
    def get(name: str, default: str = "") -> str:
        return env.get(f"WAYPOST_LDAP_{name}", "").strip() or default

    if not get("URL"):
        return None
    url = _url("WAYPOST_LDAP_URL", get("URL"), "ldaps", "ldap")
    if not (base := unquote(url.path.strip("/"))):
        raise StartError("WAYPOST_LDAP_URL needs a base: ldaps://host/dc=example,dc=com.")
    if get("CA") and not os.path.isfile(get("CA")):
        raise StartError("WAYPOST_LDAP_CA must name a PEM file.")
    _require("WAYPOST_LDAP_URL", "ldap3", "ldap")
    is_plain = _is_loopback(url) and not get("CA")
    return LdapOptions(
        host=url.hostname or "",
        port=url.port or (636 if url.scheme == "ldaps" else 389),
        tls="ldaps" if url.scheme == "ldaps" else "" if is_plain else "starttls",
        ca_file=get("CA"),
        base=base,
        bind_dn=get("BIND_DN"),
        bind_password=env.get("WAYPOST_LDAP_BIND_PASSWORD", ""),
        name_attribute=get("NAME_ATTRIBUTE", "uid"),
        user_filter=get("USER_FILTER", "(objectClass=*)"),
        group_filter=get("GROUP_FILTER", _GROUP_FILTER),
    )


def _url(variable: str, text: str, *schemes: str) -> SplitResult:
    with suppress(ValueError):
        if (url := urlsplit(text)).scheme in schemes and url.hostname and url.port != 0:
            return url
    raise StartError(f"{variable} must be a URL that starts with {':// or '.join(schemes)}://.")


def _is_loopback(url: SplitResult) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.hostname or "").is_loopback
    return url.hostname == "localhost"


def _require(variable: str, module: str, extra: str) -> None:
    if not find_spec(module):
        raise StartError(f'{variable} is set, which needs: pip install "waypost[{extra}]"')
