"""OpenID Connect: the code flow for browsers, and access tokens as logins for programs."""

import functools
import logging
import secrets
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from django.conf import settings
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from registry.signon.identities import TIMEOUT_SECONDS, Breaker, ProviderAway, Vouched, is_jwt
from registry.signon.options import OidcOptions
from waypost.errors import JMSSecurity

logger = logging.getLogger("waypost.login")

Claims = Mapping[str, Any]
Proof = dict[str, Any]  # what a browser's session keeps, to ask the provider again

# None with a shared secret, with which a client could sign too.
_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "Ed25519",
    "EdDSA",
]
_LEEWAY_SECONDS = 30  # for a provider's clock that is ahead
_KEYS_SECONDS, _LEAST_KEYS_SECONDS = 600, 10


class _Signatures(JWSRegistry):
    max_header_length = 8192  # Some providers put a certificate there.


class Provider:
    def __init__(self, options: OidcOptions) -> None:
        self._options = options
        self._tls = ssl.create_default_context()
        self._breaker = Breaker()
        self._keys: KeySet | None = None
        self._keys_at = 0.0

    @functools.cached_property
    def metadata(self) -> Claims:
        issuer = self._options.issuer.rstrip("/")
        found = self._get(f"{issuer}/.well-known/openid-configuration")
        if str(found.get("issuer")).rstrip("/") != issuer:
            raise _away(f"it calls itself {found.get('issuer')!r}, not {issuer!r}")
        return found

    # Browsers.

    def begin(self, redirect_uri: str) -> tuple[str, dict[str, str]]:
        """Where to send the browser, and what to keep in its session until it is back."""
        kept = {name: secrets.token_urlsafe(40) for name in ("state", "nonce", "code_verifier")}
        endpoint = self.metadata["authorization_endpoint"]
        with self._client() as client:
            url, _ = client.create_authorization_url(endpoint, redirect_uri=redirect_uri, **kept)
        return url, kept | {"redirect_uri": redirect_uri}

    def finish(self, answer: Mapping[str, Any], kept: Mapping[str, str]) -> tuple[Vouched, Proof]:
        if not kept or not secrets.compare_digest(
            answer.get("state", "").encode(), kept["state"].encode()
        ):
            raise JMSSecurity("This sign-on was not begun in this browser. Try again.")
        if "code" not in answer:
            cause = answer.get("error_description") or answer.get("error", "no reason given")
            raise JMSSecurity(f"The identity provider has refused: {cause[:200]}")
        tokens = self._tokens(
            grant_type="authorization_code", code=answer["code"],
            redirect_uri=kept["redirect_uri"], code_verifier=kept["code_verifier"],
        )  # fmt: skip
        claims = self._id_claims(tokens, kept["nonce"])
        return self._vouch_for_browser({"sub": claims["sub"], "claims": claims}, tokens)

    def confirm(self, proof: Proof) -> tuple[Vouched, Proof]:
        """Ask again. Raises JMSSecurity if the provider no longer stands by this sign-on."""
        if not proof["refresh_token"]:
            if proof["expires_at"] <= time.time():
                raise JMSSecurity("The sign-on has expired.")
            return self._vouch_for_browser(proof, proof)
        tokens = self._tokens(grant_type="refresh_token", refresh_token=proof["refresh_token"])
        # Kept at once: the provider may have spent the old one, even if what follows fails.
        proof["refresh_token"] = tokens.setdefault("refresh_token", proof["refresh_token"])
        if "id_token" in tokens:
            proof["claims"] = self._id_claims(tokens, None)
        return self._vouch_for_browser(proof, tokens)

    def _vouch_for_browser(self, proof: Proof, tokens: Claims) -> tuple[Vouched, Proof]:
        claims = {**proof["claims"], **self._user_info(tokens["access_token"])}
        if {claims["sub"], proof["claims"]["sub"]} != {proof["sub"]}:
            raise JMSSecurity("The identity provider has answered for another user.")
        kept = {
            "access_token": tokens["access_token"],
            "refresh_token": tokens.get("refresh_token"),
            "expires_at": tokens.get("expires_at") or proof["claims"]["exp"],
        }
        return self._vouched(claims, int(time.time())), proof | kept

    def _id_claims(self, tokens: Claims, nonce: str | None) -> Claims:
        token, client_id = self._verified(tokens.get("id_token", "")), self._options.client_id
        required: Any = {
            "iss": {"values": [self.metadata["issuer"]]},
            "aud": {"values": [client_id]},
        }
        given = {"nonce": nonce, "client_id": client_id, "access_token": tokens["access_token"]}
        try:
            CodeIDToken(token.claims, token.header, required, given).validate(
                leeway=_LEEWAY_SECONDS
            )
        except JoseError as error:
            raise JMSSecurity(
                f"The provider's ID token is not valid: {error.description}"
            ) from None
        return token.claims

    # Programs.

    def vouch(self, access_token: str) -> Vouched:
        """A JWT holds until it expires. Of any other token, the provider is asked."""
        if is_jwt(access_token):
            claims: Claims = self._verified(access_token).claims
            # An ID token is signed alike, but is no access token.
            if "at_hash" in claims or claims.get("typ") == "ID" or self._is_for_console(claims):
                raise JMSSecurity("This is an ID token. Log in with an access token.")
            if claims.get("iss") != self.metadata["issuer"] or "exp" not in claims:
                raise JMSSecurity("The access token is another provider's, or never expires.")
        else:
            claims = self._introspect(access_token)
        try:
            wanted = jwt.JWTClaimsRegistry(
                leeway=_LEEWAY_SECONDS, aud={"essential": True, "value": self._options.audience}
            )
            wanted.validate(dict(claims))
        except JoseError as error:
            raise JMSSecurity(
                f"The access token is not valid for the audience {self._options.audience!r}: "
                f"{error.description}"
            ) from None
        if (until := claims.get("exp", float("inf"))) <= time.time():
            raise JMSSecurity("The access token has expired.")
        return self._vouched(claims, int(min(claims.get("iat", 0), time.time())), until)

    def _is_for_console(self, claims: Claims) -> bool:
        """Some tokens do not say what they are, but only an access token has a scope."""
        return claims.get("aud") == self._options.client_id and not claims.keys() & {
            "scope",
            "scp",
            "roles",
        }

    def _introspect(self, token: str) -> Claims:
        claims: Claims = {}
        if endpoint := self.metadata.get("introspection_endpoint"):
            with self._client() as client:
                claims = (
                    client.introspect_token(endpoint, token=token, token_type_hint="access_token")
                    .raise_for_status()
                    .json()
                )
        if not claims.get("active") or str(claims.get("token_type", "bearer")).lower() != "bearer":
            raise JMSSecurity("The token is unknown, has expired, or has been revoked.")
        return claims

    # Both.

    def _vouched(self, claims: Claims, as_of: int, until: float = float("inf")) -> Vouched:
        # A program that logs in as itself may have no subject but its client id.
        if not (subject := claims.get("sub") or claims.get("client_id")):
            raise JMSSecurity("The token does not say whose it is.")
        groups: Any = claims.get(self._options.groups_claim)
        if groups is None:
            groups = claims
            for step in self._options.groups_claim.split("."):
                groups = groups.get(step) if isinstance(groups, Mapping) else None
        listed = groups if isinstance(groups, list) else [groups] if groups else []
        name = claims.get(self._options.name_claim) or claims.get("username") or subject
        whose = f"{self.metadata['issuer']} {subject}"
        return Vouched("oidc", whose, str(name), frozenset(map(str, listed)), as_of, until)

    def _verified(self, token: str) -> jwt.Token:
        registry = _Signatures(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            try:
                return jwt.decode(token, self._key_set(_KEYS_SECONDS), registry=registry)
            except InvalidKeyIdError:  # The provider may have a new key.
                return jwt.decode(token, self._key_set(_LEAST_KEYS_SECONDS), registry=registry)
        except (JoseError, ValueError, TypeError):
            raise JMSSecurity("The token is not signed by the identity provider.") from None

    def _key_set(self, most_age_s: float) -> KeySet:
        if self._keys is None or time.monotonic() - self._keys_at > most_age_s:
            try:
                listed: Any = self._get(self.metadata["jwks_uri"])
                self._keys = KeySet.import_key_set(listed)
            except ProviderAway:
                if self._keys is None:
                    raise
            self._keys_at = time.monotonic()
        return self._keys

    def _tokens(self, **grant: str) -> dict[str, Any]:
        endpoint = self.metadata["token_endpoint"]
        with self._client() as client:
            client.scope = None  # so that a refresh keeps what was granted
            try:
                return dict(client.fetch_token(endpoint, **grant))
            except OAuthError as error:
                if error.error == "invalid_grant":
                    raise JMSSecurity("The identity provider has ended this sign-on.") from None
                raise _away(f"it answered {error.error}") from None

    def _user_info(self, access_token: str) -> Claims:
        if not (endpoint := self.metadata.get("userinfo_endpoint")):
            return {}
        with self._client() as client:
            bearer = {"Authorization": f"Bearer {access_token}"}
            answer = client.request("GET", endpoint, withhold_token=True, headers=bearer)
            if answer.status_code in (400, 401, 403):
                raise JMSSecurity("The identity provider has ended this sign-on.")
            return dict(answer.raise_for_status().json())

    def _get(self, url: str) -> Claims:
        with self._client() as client:
            return dict(client.request("GET", url, withhold_token=True).raise_for_status().json())

    @contextmanager
    def _client(self) -> Iterator[Any]:
        options = self._options
        client = OAuth2Client(
            options.client_id, options.client_secret, scope=options.scopes,
            code_challenge_method="S256", timeout=TIMEOUT_SECONDS, verify=self._tls,
        )  # fmt: skip
        with self._breaker.asking(), client:
            try:
                yield client
            except httpx.HTTPStatusError as error:
                raise _away(f"it answered {error.response.status_code}") from None
            except (httpx.HTTPError, ValueError) as error:
                raise _away(str(error) or type(error).__name__) from None


@functools.cache
def provider() -> Provider:
    assert settings.WAYPOST_OIDC is not None
    return Provider(settings.WAYPOST_OIDC)


def _away(cause: str) -> ProviderAway:
    logger.warning(
        "The identity provider cannot be used: %s", cause, extra={"action": "oidc.failed"}
    )
    return ProviderAway(f"The identity provider cannot be used: {cause}.")
