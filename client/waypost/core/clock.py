"""The broker's clock, by which times to live and delays count."""

import time

_AGREEMENT_MS = 1000  # a smaller difference may be no more than the way from there to here


class BrokerClock:
    """Goes by this machine's clock until it has been told the broker's time."""

    def __init__(self) -> None:
        self._at_monotonic_zero_ms: float | None = None

    def set(self, broker_ms: int) -> None:
        # Kept against the monotonic clock, so that correcting this machine's changes nothing.
        self._at_monotonic_zero_ms = broker_ms - time.monotonic() * 1000 if broker_ms else None

    def lead_ms(self) -> int:
        """How far the broker's clock is ahead of this machine's."""
        if self._at_monotonic_zero_ms is None:
            return 0
        lead = self._at_monotonic_zero_ms + time.monotonic() * 1000 - time.time_ns() / 1e6
        return round(lead) if abs(lead) > _AGREEMENT_MS else 0

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000 + self.lead_ms()
