"""An operator who goes on working through a fault run. None of these acts may cost a message."""

import itertools
import random
import threading
from collections import Counter

import httpx

import waypost
from tests.faults.history import INBOUND, SHARED_NAME, SPARE


class Interrupted(Exception):
    """A fault got in the way, and it is not known whether the call took effect."""


class Operator:
    def __init__(self, rig):
        self.made = Counter()
        self.failure = None
        self._nodes, self._chance = rig.nodes, random.Random(rig.chance.random())
        self._intruder = rig.nodes[0].login("application").token
        self._numbers = itertools.count()
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._work)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Returns once the act in hand is finished, so that nothing is left deleted."""
        self._over.set()
        self._thread.join()
        if self.failure:
            raise self.failure

    @classmethod
    def acts(cls):
        return sorted(name.removeprefix("act_") for name in dir(cls) if name.startswith("act_"))

    def act_rename(self):
        """Every client knows only the first name."""
        kind, first = self._any("shared", "ordered", INBOUND, "events")
        path = f"{kind}s/{self._present_name(kind, first)}"
        self._call("PATCH", path, {"name": f"{first}.{next(self._numbers)}"})

    def act_rebind(self):
        name = self._present_name(*self._any("shared", SPARE))
        self._call("PUT", f"names/{SHARED_NAME}", {"type": "queue", "target": name})

    def act_unbind(self):
        self._finish(lambda: self._call("DELETE", f"names/{SHARED_NAME}"))
        self._over.wait(0.3)
        self._finish(self.act_rebind)

    def act_delete_and_undo(self):
        kind, first = self._any(SPARE, "ordered", "events")
        path = f"{kind}s/{self._present_name(kind, first)}"
        self._finish(lambda: self._call("DELETE", path, force=True, may_be_refused=True))
        self._over.wait(0.3)
        self._finish(self._undo_all)

    def act_take_a_subscriptions_name(self):
        """Another user's program is set up with a client id that is not its own."""
        node = self._chance.choice(self._nodes)
        endpoint = f"tcp://{node.host}:{node.openwire_port}"
        factory = waypost.ConnectionFactory(endpoint, token=self._intruder, reconnect_timeout=0)
        try:
            with factory.connect(client_id="python") as connection:
                topic = waypost.Topic("events")
                connection.session().consumer(topic, subscription="python", selector="FALSE")
        except waypost.WaypostError:
            return
        raise AssertionError("Another user has replaced a subscription.")

    def _work(self):
        try:
            while not self._over.wait(self._chance.uniform(0.3, 1.5)):
                act = min(self.acts(), key=lambda name: (self.made[name], self._chance.random()))
                self._finish(getattr(self, f"act_{act}"))
                self.made[act] += 1
        except Exception as error:
            self.failure = error

    def _finish(self, step):
        for _ in range(1200):
            try:
                return step()
            except Interrupted:
                threading.Event().wait(0.1)
        raise AssertionError(f"{step} could not be finished.")

    def _undo_all(self):
        for job in self._call("GET", "jobs"):
            if job["undo_until"]:
                self._call("POST", f"jobs/{job['id']}/undo")

    def _any(self, *names):
        name = self._chance.choice(names)
        return "topic" if name == "events" else "queue", name

    def _present_name(self, kind, first):
        return self._call("GET", f"status/{first}", kind=kind)["name"]

    def _call(self, method, path, body=None, may_be_refused=False, **params):
        node = self._chance.choice(self._nodes)
        try:
            answer = node.http.request(method, f"/api/v1/{path}", json=body, params=params)
        except httpx.TransportError as error:
            raise Interrupted from error
        if answer.status_code == 503:
            raise Interrupted(answer.text)
        assert answer.is_success or (may_be_refused and answer.is_client_error), answer.text
        return answer.json() if answer.content else None
