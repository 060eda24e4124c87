"""Real identity providers on loopback: oidc-provider, and OpenLDAP's slapd."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import ldap3
import pytest

from tests.support import npm
from tests.support.naming import free_port
from tests.support.waiting import wait_until


class OpenIdProvider:
    def __init__(self, waypost_port):
        npm.installed("oidc-provider")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.env = {
            "WAYPOST_HTTP_PORT": waypost_port,
            "WAYPOST_OIDC_ISSUER": self.url,
            "WAYPOST_OIDC_CLIENT_ID": "console",
            "WAYPOST_OIDC_CLIENT_SECRET": "secret",
        }
        self.http = httpx.Client(base_url=self.url, trust_env=False)
        command = [
            "node",
            npm.FOLDER / "provider.js",
            str(port),
            f"http://127.0.0.1:{waypost_port}/login/oidc/callback/",
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert "ready\n" in iter(self.process.stdout.readline, "")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        with self.process:
            self.process.kill()

    def set_user(self, name, *groups):
        self.http.put(f"/users/{name}", json=groups).raise_for_status()

    def remove(self, name):
        self.http.delete(f"/users/{name}").raise_for_status()

    def token(self, program, format="jwt", audience="waypost", seconds=600):
        grant = {
            "grant_type": "client_credentials",
            "resource": f"urn:{format}:{audience}:{seconds}",
        }
        return self.http.post("/token", data=grant, auth=(program, "secret")).json()["access_token"]

    def sign_on(self, page, name):
        """From Waypost's login page."""
        page.get_by_role("link", name="Use single sign-on").click()
        page.locator("[name=login]").fill(name)
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.locator("main").wait_for()


BASE = "dc=example,dc=com"
_ADMIN = f"cn=admin,{BASE}"
_SLAPD = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile {pem}
TLSCertificateKeyFile {pem}
database mdb
directory {folder}
suffix {base}
rootdn {admin}
rootpw the-directory-password
access to attrs=userPassword by * auth
access to * by users read
"""


class Directory:
    """It offers StartTLS, with the key and certificate in `pem`."""

    def __init__(self, folder, pem):
        if not (program := shutil.which("slapd", path=f"{os.defpath}:/usr/sbin")):
            pytest.skip("OpenLDAP is not installed (apt install slapd).")
        folder.mkdir()
        (settings := folder / "slapd.conf").write_text(
            _SLAPD.format(pem=pem, folder=folder, base=BASE, admin=_ADMIN)
        )
        port = free_port()
        self.process = subprocess.Popen(
            [program, "-d", "0", "-f", settings, "-h", f"ldap://127.0.0.1:{port}"]
        )
        self.env = {
            "WAYPOST_LDAP_URL": f"ldap://localhost:{port}/{BASE}",
            "WAYPOST_LDAP_BIND_DN": _ADMIN,
            "WAYPOST_LDAP_BIND_PASSWORD": "the-directory-password",
        }

        def is_listening():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        wait_until(is_listening)
        self._ldap = ldap3.Connection(
            f"127.0.0.1:{port}",
            _ADMIN,
            "the-directory-password",
            auto_bind=True,
            raise_exceptions=True,
        )
        self._ldap.add(BASE, ["dcObject", "organization"], {"o": "Example"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def add_user(self, name, password, *groups):
        self._ldap.add(
            dn := f"uid={name},{BASE}",
            "inetOrgPerson",
            {"cn": name, "sn": name, "userPassword": password.encode()},
        )
        for group in groups:
            self._ldap.add(f"cn={group},{BASE}", "groupOfNames", {"member": dn})

    def remove(self, entry):
        self._ldap.delete(f"{entry},{BASE}")
