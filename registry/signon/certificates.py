"""A client certificate stands for the user whom its common name names. TLS has verified it."""

import functools
import time

from cryptography import x509

from registry import rights
from registry.catalog import Catalog
from registry.definitions import Principal
from waypost.errors import JMSSecurity


def principal_of(known: Catalog, der: bytes) -> Principal:
    name, expires_at = _read(der)
    if expires_at <= time.time():
        raise JMSSecurity("The client certificate has expired.")
    account = known.accounts.get(rights.password_credential(name, known.passwords.get(name, "")))
    # One who signs on elsewhere would keep this way in after the provider had removed them.
    if account is None or account.provider:
        raise JMSSecurity(f"The client certificate names {name!r}, who is no active user here.")
    return account.principal


@functools.lru_cache(maxsize=1024)
def _read(der: bytes) -> tuple[str, float]:
    certificate = x509.load_der_x509_certificate(der)
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    name = str(names[0].value) if len(names) == 1 else ""
    return name, certificate.not_valid_after_utc.timestamp()
