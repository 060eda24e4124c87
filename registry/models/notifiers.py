"""Where alerts are sent."""

import base64
import secrets
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import MinLengthValidator, ProhibitNullCharactersValidator, URLValidator
from django.db import models

from registry import patterns
from registry.models.base import Administered, clean_patterns

_KEY_PREFIX = "whsec_"  # as Standard Webhooks spells a key in base64


def new_secret() -> str:
    return _KEY_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _everything() -> list[str]:
    return [patterns.EVERYTHING]


class Notifier(Administered):
    name = models.SlugField(max_length=50, unique=True)
    url = models.CharField(
        "address",
        max_length=2000,
        blank=True,
        validators=[ProhibitNullCharactersValidator()],
        help_text="https://… for a signed webhook, or an Apprise URL such as slack://… or mailto://….",
    )
    match = models.JSONField(default=_everything, blank=True)
    secret = models.CharField(
        "signing secret",
        max_length=200,
        blank=True,
        validators=[MinLengthValidator(16), ProhibitNullCharactersValidator()],
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_webhook(self) -> bool:
        return self.url.lower().startswith(("http://", "https://"))

    @property
    def address(self) -> str:
        """As much of the URL as is safe to show. A path, or an Apprise host, is often a secret."""
        if not self.url:
            return ""
        host = urlsplit(self.url).netloc.rpartition("@")[2] if self.is_webhook else ""
        return f"{self.url.partition(':')[0]}://{host}{'/' * bool(host)}…"

    @property
    def key(self) -> bytes:
        if self.secret.startswith(_KEY_PREFIX):
            return base64.b64decode(self.secret.removeprefix(_KEY_PREFIX), validate=True)
        return self.secret.encode()

    def clean(self) -> None:
        self.match = clean_patterns("match", self.match) or _everything()
        self.secret = self.secret or new_secret()
        try:
            _ = self.key
        except ValueError:
            raise ValidationError({"secret": f"After {_KEY_PREFIX} it must be base64."}) from None
        if self.url and (problem := self._problem_with_url()):
            raise ValidationError({"url": problem})  # which never repeats the address

    def _problem_with_url(self) -> str:
        if self.is_webhook:
            # Django's own rule for hosts would refuse one without a dot, as containers have.
            is_whole = URLValidator(regex=r"^\w+://[^\s/?#]+\S*\Z")
            try:
                is_whole(self.url)
                _ = urlsplit(self.url).port
            except (ValidationError, ValueError):
                return "This is not a whole URL."
            return ""
        if "://" not in self.url:
            return "Give a URL, such as https://example.com/hook."
        try:
            import apprise
        except ImportError:
            return 'An address other than a webhook\'s needs: pip install "waypost[apprise]"'
        return "" if apprise.Apprise.instantiate(self.url) else "Apprise cannot use this URL."
