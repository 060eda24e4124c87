"""Whether, and how, this node may listen: free ports, TLS, and the choice to go without it."""

import errno
import ipaddress
import os
import socket
import ssl

from config.environment import Environment, StartError


def check_exposure(env: Environment) -> None:
    """Passwords and messages leave this machine unencrypted only if the operator has said so."""
    if not (is_loopback(env) or env.tls_cert or env.proxies or env.allow_plaintext):
        raise StartError(
            f"Listening on {env.host} without TLS would show passwords to the network. Set "
            "WAYPOST_TLS_CERT and WAYPOST_TLS_KEY, or name the proxy in front in WAYPOST_PROXY, "
            "or set WAYPOST_ALLOW_PLAINTEXT=1."
        )


def is_loopback(env: Environment) -> bool:
    return all(ipaddress.ip_address(address).is_loopback for _, address in addresses(env))


def check_ports(env: Environment) -> None:
    if len(set(env.ports.values())) < len(env.ports):
        raise StartError(f"{', '.join(env.ports)} must be three different ports.")
    for variable, port in env.ports.items():
        family, address = addresses(env)[0]
        try:
            socket.create_server((address, port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise StartError(
                    f"Port {port} on {env.host} is already in use. Stop what is listening there, "
                    f"or set {variable} to a free port."
                ) from error
            raise StartError(
                f"Cannot listen on {env.host} port {port}: {os.strerror(error.errno or 0)}. "
                f"Check WAYPOST_HOST and {variable}."
            ) from error


def addresses(env: Environment) -> list[tuple[socket.AddressFamily, str]]:
    """What WAYPOST_HOST stands for, IPv4 first."""
    try:
        found = socket.getaddrinfo(env.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise StartError(f"WAYPOST_HOST is {env.host!r}, which is not an address.") from error
    return sorted({(family, str(address[0])) for family, *_, address in found})


def tls_context(env: Environment) -> ssl.SSLContext | None:
    if not env.tls_cert:
        if env.tls_key or env.tls_client_ca:
            given = "WAYPOST_TLS_KEY" if env.tls_key else "WAYPOST_TLS_CLIENT_CA"
            raise StartError(f"{given} is set, but WAYPOST_TLS_CERT is not.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(env.tls_cert, env.tls_key or None, password="")
    except OSError as error:
        raise StartError(
            "WAYPOST_TLS_CERT and WAYPOST_TLS_KEY must name a PEM certificate chain and its "
            f"unencrypted key: {error.strerror}."
        ) from error
    if env.tls_client_ca:
        context.verify_mode = ssl.CERT_OPTIONAL
        try:
            context.load_verify_locations(env.tls_client_ca)
        except OSError as error:
            problem = (
                f"WAYPOST_TLS_CLIENT_CA must name a PEM file of authorities: {error.strerror}."
            )
            raise StartError(problem) from error
    return context
