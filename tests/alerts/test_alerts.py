"""Alerts from their cause to a real webhook, and the files for Prometheus and Grafana."""

import json
import re
import shutil
import subprocess

import httpx
import pytest
import yaml
from standardwebhooks import Webhook as Verifier

import waypost
from tests.console.driving import connect, fill
from tests.support.naming import free_port, unique
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook

BODY = "secret-body-7f3a"
MONITORING = ROOT / "examples/monitoring"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("alerts"), SAMPLE_SECONDS=0.25) as own:
        yield own


@pytest.fixture
def root():
    return unique()


@pytest.fixture
def hook(server, root):
    """It is told of the alerts below `root`."""
    with Webhook() as webhook:
        notifier = {"name": root, "url": f"{webhook.url}/secret-path", "match": [f"{root}.>"]}
        server.api("POST", "notifiers", notifier)
        webhook.secret = server.api("POST", f"notifiers/{root}/secret")["secret"]
        yield webhook
        server.api("DELETE", f"notifiers/{root}")
    told = b"".join(call.body for call in webhook.calls).decode()
    assert BODY not in told
    assert not re.search(f"secret-path|{re.escape(webhook.secret)}", server.log())


def events(hook, kind=None):
    """Each event that was accepted, once, after checking its signature."""
    accepted = {c.headers["webhook-id"]: c for c in list(hook.calls) if c.status < 300}
    verified = [Verifier(hook.secret).verify(c.body, c.headers) for c in accepted.values()]
    return [each for each in verified if kind in (None, each["data"].get("kind"))]


def wait_for(hook, kind, *types):
    wait_until(lambda: len(events(hook, kind)) >= len(types), message=lambda: events(hook))
    assert [each["type"] for each in events(hook, kind)] == [f"alert.{each}" for each in types]
    return events(hook, kind)[-1]["data"]


def firing(server, name, **params):
    return [each for each in server.api("GET", "alerts", **params) if each["destination"] == name]


def test_an_alert_fires_once_and_resolves_across_a_restart(server, root, hook):
    queue = server.queue(f"{root}.orders", alert_depth=3)
    fill(server, queue, [BODY] * 3)
    fired = wait_for(hook, "depth", "firing")
    assert fired["text"] == f"The queue {queue} holds 3 messages; the threshold is 3."
    server.restart()
    server.api("PATCH", f"queues/{queue}", {"name": f"{root}.renamed"})
    fill(server, queue, [BODY])
    wait_until(
        lambda: any("4 messages" in each["text"] for each in firing(server, f"{root}.renamed"))
    )
    server.api("POST", f"purge/{queue}")
    assert wait_for(hook, "depth", "firing", "resolved")["id"] == fired["id"]
    assert [each["id"] for each in firing(server, f"{root}.renamed", resolved=True)] == [
        fired["id"]
    ]


def test_what_a_webhook_refuses_is_tried_again_in_order(server, root, hook):
    hook.status = 503
    queue = server.queue(f"{root}.orders", alert_age_ms=1)
    fill(server, queue, [BODY])
    wait_until(lambda: hook.calls)
    server.api("DELETE", f"queues/{queue}", force=True)
    wait_until(lambda: firing(server, queue, resolved=True))
    assert "It answered 503" in server.cli("notifier", "test", root, check=False).stderr
    hook.status = 200
    wait_for(hook, "age", "firing", "resolved")
    assert hook.calls[0].headers["webhook-id"] == hook.calls[-2].headers["webhook-id"]
    assert server.api("POST", f"notifiers/{root}/test") == {"sent": True, "error": ""}


def test_stuck_dead_set_aside_and_quota(server, root, hook):
    server.api("POST", "teams", {"name": root, "owns": [f"{root}.>"], "max_connections": 1})
    server.api("POST", "policies", {"name": f"{root}.>", "settings": {"alert_stuck_ms": "1s"}})
    member, stranger = server.login(), server.login()
    server.api("PUT", f"teams/{root}/users/{member.user}", {"role": "developer"})
    queue, topic = (
        waypost.Queue(server.queue(f"{root}.q")),
        waypost.Topic(server.topic(f"{root}.t", alert_stuck_ms=0)),
    )
    with connect(server, member) as connection:
        session = connection.session("individual")
        session.send(queue, BODY)
        session.consumer(topic, subscription=root, shared=True).close()
        session.send(topic, BODY)
        session.consumer(topic, subscription=root, shared=True, selector="a = 1").close()
        assert "No consumer is connected" in wait_for(hook, "stuck", "firing")["text"]
        assert "no subscriber will get" in wait_for(hook, "set_aside", "firing")["text"]
        assert "uses 1 of 1" in wait_for(hook, "quota", "firing")["text"]
        seen = {
            login: server.client(login).get("/api/v1/alerts").json() for login in (member, stranger)
        }
        assert [len(seen[member]), len(seen[stranger])] == [3, 0]
        with session.consumer(queue) as consumer:
            consumer.receive(timeout=20).reject(BODY)
    assert f"DLQ.{queue.name}" in wait_for(hook, "dead_letters", "firing")["text"]
    wait_for(hook, "stuck", "firing", "resolved")
    wait_for(hook, "quota", "firing", "resolved")
    server.api("POST", f"purge/DLQ.{queue.name}")
    wait_for(hook, "dead_letters", "firing", "resolved")


def test_a_silence_holds_an_alert_back_until_it_ends(server, root, hook):
    quiet, loud = (server.queue(f"{root}.{word}", alert_depth=1) for word in ("quiet", "loud"))
    developer = server.login(grants={quiet: ["repair"]})
    for refused in ({"pattern": loud}, {"pattern": quiet, "kind": "quota"}):
        answer = server.client(developer).post("/api/v1/silences", json=refused | {"span": "1h"})
        assert answer.status_code == 403
    silence = json.loads(
        server.cli("alert", "silence", quiet, "--for", "2h", "--json", login=developer).stdout
    )
    for queue in (quiet, loud):
        fill(server, queue, [BODY])
    assert wait_for(hook, "depth", "firing")["destination"] == loud
    assert [each["silenced"] for each in firing(server, quiet)] == [True]
    server.api("DELETE", f"silences/{silence['id']}")
    assert wait_for(hook, "depth", "firing", "firing")["destination"] == quiet


def test_apprise_carries_an_alert(server, root):
    with Webhook() as chat:
        chat.status = 200
        url = f"json://127.0.0.1:{chat.server_port}/secret-path"
        server.cli("notifier", "create", root, "--match", root, input=url)
        assert server.api("GET", f"notifiers/{root}")["address"] == "json://…"
        fill(server, server.queue(root, alert_depth=1), [BODY])
        told = wait_until(lambda: chat.calls)[0].json
        server.api("DELETE", f"notifiers/{root}")
    assert (told["title"], told["type"]) == ("Waypost: firing, depth", "warning")
    assert f"The queue {root} holds 1 message" in told["message"]
    wrong = server.http.post(
        "/api/v1/notifiers", json={"name": root, "url": "nothing://secret-path"}
    )
    assert (wrong.status_code, "secret-path" in wrong.text + server.log()) == (400, False)


def test_storage_that_runs_out(make_server, make_redis):
    server = make_server(
        WAYPOST_REDIS_URL=make_redis(maxmemory="12mb").url, SAMPLE_SECONDS=0.25
    ).start()
    with Webhook() as hook, connect(server) as connection:
        hook.secret = "a secret that we chose"
        server.api("POST", "notifiers", {"name": "all", "url": hook.url, "secret": hook.secret})
        hook.secret = hook.secret.encode()
        with pytest.raises(waypost.ResourceAllocation):
            for _ in range(200):
                connection.session().send(waypost.Queue("hoard"), bytes(100_000))
        assert wait_for(hook, "storage", "firing")["destination"] == ""


def test_prometheus_can_answer_every_rule_and_panel(server, root, tmp_path):
    if not shutil.which("prometheus"):
        pytest.skip("Prometheus is not installed (apt install prometheus).")
    server.api("POST", "teams", {"name": root, "owns": [f"{root}.>"], "max_destinations": 1})
    queue = server.queue(f"{root}.q", alert_depth=1, alert_age_ms=1, max_depth=2, max_bytes="1mb")
    fill(server, queue, [BODY] * 2)
    [job] = re.findall(
        r"```yaml\n(scrape_configs.*?)```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL
    )
    (token := tmp_path / "token").write_text(server.login("viewer").token)
    job = job.replace("/etc/prometheus/waypost-token", str(token)).replace(
        "waypost.example.com:8161", f"127.0.0.1:{server.http_port}"
    )
    often = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
    settings = yaml.safe_load(job) | {
        "global": often,
        "rule_files": [str(MONITORING / "rules.yaml")],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.dump(settings))
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]

    def ask(query):
        try:
            answer = httpx.get(
                f"http://{address}/api/v1/query", params={"query": query}, trust_env=False
            )
        except httpx.TransportError:
            return []
        assert answer.status_code in (200, 503), answer.text
        return answer.json()["data"]["result"] if answer.is_success else []

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    [group] = yaml.safe_load((MONITORING / "rules.yaml").read_text())["groups"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            for target in (target for panel in panels for target in panel["targets"]):
                query = (
                    target["expr"].replace("$destination", ".+").replace("$__rate_interval", "1m")
                )
                series = wait_until(lambda query=query: ask(query), message=query, interval=0.2)
                assert {*re.findall("{{(.*?)}}", target.get("legendFormat", ""))} <= series[0][
                    "metric"
                ].keys()
            for rule in group["rules"]:
                # With its comparisons giving 0 or 1, a rule has an answer unless a name is wrong.
                for part in rule["expr"].split(" or "):
                    assert ask(re.sub(r"(\s(?:==|>=|>|<))\s", r"\1 bool ", part)), part
            raised = {"WaypostPastDepth", "WaypostPastAge", "WaypostNearlyFull", "WaypostQuota"}
            wait_until(lambda: raised <= {each["metric"]["alertname"] for each in ask("ALERTS")})
        finally:
            prometheus.kill()
