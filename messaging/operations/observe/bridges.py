"""How each bridge is doing. Only operators may know."""

from dataclasses import dataclass

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.entries import Progress
from messaging.operations.callers import Caller
from registry.definitions import BridgeDefinition

STATES = ("paused", "connecting", "running", "failing")


@dataclass(frozen=True)
class BridgeState:
    bridge: BridgeDefinition
    node: str  # the name of the one that runs it
    progress: Progress

    @property
    def state(self) -> str:
        """A paused one is shown so only once it has let go of its messages."""
        return "paused" if self.bridge.paused and not self.node else self.progress.state


def states(caller: Caller) -> list[BridgeState]:
    caller.require_operator()

    async def read(admin: Admin) -> list[BridgeState]:
        await admin.sync()
        return [
            BridgeState(bridge, admin.bridging.node_name(duty), duty.progress)
            if (duty := admin.bridging.duties.get(bridge.uid))
            else BridgeState(bridge, "", Progress())
            for bridge in caller.catalog.bridges
        ]

    return runtime.run(read) if caller.catalog.bridges else []
