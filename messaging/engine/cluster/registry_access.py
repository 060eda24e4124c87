"""The engine's few calls on the registry. None of them lies on a message's path."""

from typing import Any, Protocol

from messaging.model.entries import SubscriptionEntry
from registry.catalog import Catalog
from registry.definitions import Definition, Kind, Principal


class RegistryAccess(Protocol):
    """Each call raises DatabaseFailed if the database does."""

    async def load(self, previous: Catalog | None = None) -> Catalog:
        """The catalog as of now. That is `previous` itself if nothing has changed."""

    async def create(self, kind: Kind, name: str, by: Principal) -> None:
        """Create a destination at its first use. Raises InvalidDestination without the right."""

    async def create_companion(self, name: str, place: int, settings: dict[str, Any]) -> None:
        """Create a dead-letter or expiry queue."""

    async def delete(self, uid: str, by: Principal) -> None:
        """Delete a destination with its messages. Raises JMSSecurity without the rights."""

    async def was_rebound(self, old_uid: str, new_uid: str) -> bool:
        """Whether a name that led to one destination now leads to the other."""

    async def record_retirement(
        self, entry: SubscriptionEntry, topic: Definition, messages: int
    ) -> None:
        """Put the end of a subscription in the audit log. Safe to repeat."""

    def note_use(self, name: str, by: Principal, peer: str) -> None:
        """Remember who goes through a bound name. It returns at once, and never raises."""
