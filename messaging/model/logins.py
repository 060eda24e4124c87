"""What a client says about itself when it connects."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Credentials:
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    certificate: bytes = field(default=b"", repr=False)  # as DER, and verified by TLS

    def __bool__(self) -> bool:
        return bool(self.user or self.password or self.token or self.certificate)


@dataclass(frozen=True)
class Hello:
    protocol: str
    peer: str
    # The same across a client's reconnects. An earlier connection of the user with it is ended.
    connection_id: str | None = None
    client_id: str | None = None
    may_repeat: bool = False  # whether it may send again what that earlier one got no answer to
    shares_client_id: bool = False  # It only qualifies subscriptions, and others may have it too.
    has_generated_id: bool = False  # The client's library made it up, so no other has it.
    # It lasts for one call and opens one consumer, so it is listed only beside that.
    is_call: bool = False
