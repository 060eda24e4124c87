from contextlib import ExitStack

import pytest

from tests.support.naming import unique
from tests.support.server import Login


class Team:
    """One with an operator of its own, who makes the calls."""

    def __init__(self, server, stack, **quotas):
        self.server, self.name = server, unique("team")
        owns = [f"{self.name}.>", f"jms/{self.name}/>"]
        server.api("POST", "teams", {"name": self.name, "owns": owns, **quotas})
        self.lead = self.member("operator")
        self.http = stack.enter_context(server.client(self.lead))

    def member(self, role):
        login = self.server.login()
        self.server.api("PUT", f"teams/{self.name}/users/{login.user}", {"role": role})
        return login

    def application(self):
        name = unique(f"{self.name}-")
        self.api("PUT", f"teams/{self.name}/applications/{name}", {"role": "application"})
        return Login(name, self.api("POST", "tokens", {"user": name, "label": "its"})["token"])

    def call(self, method, path, body=None, **params):
        return self.http.request(method, f"/api/v1/{path}", json=body, params=params)

    def api(self, method, path, body=None, **params):
        answer = self.call(method, path, body, **params)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def make(self, kind="queue", word=None, **settings):
        name = f"{self.name}.{word or unique()}"
        return self.api("POST", f"{kind}s", {"name": name, **settings})["name"]

    def apply(self, text, **params):
        return self.http.post("/api/v1/apply", content=text, params=params)


@pytest.fixture
def make_team(server):
    with ExitStack() as stack:
        yield lambda **quotas: Team(server, stack, **quotas)
