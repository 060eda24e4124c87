"""Passwords and groups from an LDAP directory: find the user's entry, then bind as it."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ldap3
from django.conf import settings
from ldap3.core.exceptions import LDAPException
from ldap3.core.results import RESULT_BUSY, RESULT_SUCCESS, RESULT_UNAVAILABLE
from ldap3.utils.conv import escape_filter_chars

from registry.signon.identities import TIMEOUT_SECONDS, Breaker, ProviderAway, Vouched
from registry.signon.options import LdapOptions

logger = logging.getLogger("waypost.login")

_LASTING_IDS = ("entryUUID", "objectGUID")  # OpenLDAP's, and Active Directory's
_breaker = Breaker()


def vouch(name: str, password: str | None) -> Vouched | None:
    """None unless the directory has this user, with this password if one is given."""
    if password == "" or not name.isprintable():  # An empty password would bind anonymously.
        return None
    options = _options()
    with _connected(options) as connection:
        wanted = f"(&{options.user_filter}({options.name_attribute}={escape_filter_chars(name)}))"
        found = _search(connection, options.base, wanted, options.name_attribute, *_LASTING_IDS)
        if len(found) != 1:
            return None
        dn, attributes = found[0]["dn"], found[0]["raw_attributes"]
        own_name = (attributes.get(options.name_attribute) or [name.encode()])[0].decode()
        groups = _groups(connection, options, dn, own_name)
        if password is not None and not _binds(connection, dn, password):
            return None
    lasting = next((attributes[each][0] for each in _LASTING_IDS if attributes.get(each)), None)
    return Vouched("ldap", lasting.hex() if lasting else dn.lower(), own_name, groups)


def check() -> None:
    """Raise ProviderAway, with the cause, unless the base can be searched."""
    options = _options()
    with _connected(options) as connection:
        _search(connection, options.base, f"(&{options.user_filter}({options.name_attribute}=-))")


def _options() -> LdapOptions:
    assert settings.WAYPOST_LDAP is not None
    return settings.WAYPOST_LDAP


def _groups(connection: Any, options: LdapOptions, dn: str, name: str) -> frozenset[str]:
    """Each by its common name and by its whole DN, since two branches may share the former."""
    wanted = options.group_filter.format(dn=escape_filter_chars(dn), name=escape_filter_chars(name))
    entries = _search(connection, options.base, wanted, "cn")
    common = (cn.decode() for entry in entries for cn in entry["raw_attributes"].get("cn", ()))
    return frozenset({*common, *(entry["dn"] for entry in entries)})


def _search(connection: Any, base: str, wanted: str, *attributes: str) -> list[Any]:
    connection.search(base, wanted, attributes=list(attributes))
    if connection.result["result"] != RESULT_SUCCESS:
        raise _away(f"a search failed with {connection.result['description']}")
    return [entry for entry in connection.response if entry["type"] == "searchResEntry"]


def _binds(connection: Any, dn: str, password: str) -> bool:
    # As bytes, which the library sends as they are.
    connection.user, connection.password = dn, password.encode(errors="replace")
    connection.authentication = ldap3.SIMPLE
    if connection.bind(read_server_info=False):
        return True
    if connection.result["result"] in (RESULT_BUSY, RESULT_UNAVAILABLE):
        raise _away(f"it is {connection.result['description']}")
    return False


@contextmanager
def _connected(options: LdapOptions) -> Iterator[Any]:
    with _breaker.asking():
        connection = None
        try:
            tls = ldap3.Tls(validate=ssl.CERT_REQUIRED, ca_certs_file=options.ca_file or None)
            server = ldap3.Server(
                options.host, options.port, use_ssl=options.tls == "ldaps", tls=tls,
                get_info=ldap3.NONE, connect_timeout=TIMEOUT_SECONDS,
            )  # fmt: skip
            # A referral would take the passwords to a server that nobody has named.
            connection = ldap3.Connection(
                server, auto_referrals=False, read_only=True, receive_timeout=TIMEOUT_SECONDS
            )
            connection.open(read_server_info=False)
            if options.tls == "starttls" and not connection.start_tls(read_server_info=False):
                raise _away("it does not offer StartTLS")
            if options.bind_dn and not _binds(connection, options.bind_dn, options.bind_password):
                raise _away("it refuses WAYPOST_LDAP_BIND_DN and its password")
            yield connection
        except LDAPException as error:
            raise _away(str(error)) from None
        finally:
            with suppress(LDAPException):
                if connection:
                    connection.unbind()


def _away(cause: str) -> ProviderAway:
    logger.warning("The LDAP directory cannot be used: %s", cause, extra={"action": "ldap.failed"})
    return ProviderAway(f"The LDAP directory cannot be used: {cause}.")
