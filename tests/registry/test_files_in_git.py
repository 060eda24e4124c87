"""Several files, variables, units, the schema, and checking with no server."""

import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from registry import transfer, units
from registry.addresses import Origin
from registry.loading import current_catalog
from registry.models import AuditEntry, Notifier
from registry.transfer import schema
from tests.support.naming import unique
from tests.support.server import ROOT
from waypost.errors import IllegalArgument

PLATFORM = """
groups:
  billing-devs: {provider_groups: [cn=billing]}
users: [carol]
teams:
  billing:
    owns: ["billing.>", "jms/billing/>"]
    max_bytes: 5gb
    groups: {billing-devs: developer}
    users: {carol: operator}
    applications: {billing-api: application}
policies:
  "billing.>": {max_depth: 100000, when_full: fail, alert_age_ms: 1h30m, forward_to: []}
queues:
  billing.orders: {max_depth: 0}
topics: [billing.events]
subscriptions:
  "books:ledger": {topic: billing.events, selector: "region = 'eu'"}
notifiers:
  ops:
    url: https://hooks.example.com/T0/s3cr3t-path
    match: billing.>
    secret: s3cr3t-s3cr3t-s3cr3t
"""


def apply(by, *texts, **options):
    files = [(f"{n}.yaml", text.encode()) for n, text in enumerate(texts, 1)]
    return transfer.apply(files, "yaml", by, **options)


def export(by):
    return transfer.export(by, "yaml", Origin("localhost", 8161, False))


def test_every_section_applies_once_and_exports_without_secrets(admin):
    outcome = apply(admin, PLATFORM)
    orders = current_catalog().queues["billing.orders"]
    assert (orders.max_depth, orders.when_full, orders.alert_age_ms) == (0, "fail", 5_400_000)
    assert apply(admin, PLATFORM).changes == []
    exported = export(admin)
    assert apply(admin, exported, prune=True).changes == []
    assert "s3cr3t" in Notifier.objects.get().url
    audited = repr(list(AuditEntry.objects.values()))
    assert "s3cr3t" not in exported + outcome.diff + audited
    for text in (PLATFORM, exported):
        jsonschema.validate(yaml.safe_load(text), schema.build())


def test_the_platforms_pruning_leaves_a_teams_applications(admin):
    apply(admin, PLATFORM)
    outcome = apply(admin, "users: [admin]\nteams: {billing: {owns: billing.>}}", prune=True)
    assert [c.name for c in outcome.changes if c.action == "delete"] == [
        "carol",
        "group billing-devs of billing",
    ]
    assert current_catalog().teams.popitem()[1].max_bytes == 0


def test_a_pattern_can_pass_from_one_team_to_another(admin):
    apply(admin, "teams: {a: {owns: x.>}, b: {owns: y.>}}")
    apply(admin, "teams: {a: {owns: y.>}, b: {owns: x.>}}")
    assert current_catalog().team_of("x.1").name == "b"


def test_several_files_are_one_and_errors_name_the_file(admin):
    apply(admin, "links: {inbox: jms/a}", "queues: {a: {bind: jms/a}}")
    assert current_catalog().resolve("inbox").name == "a"
    with pytest.raises(
        IllegalArgument, match=r"Line 2 of 2.yaml: 'b' is on line 1 of 1.yaml already"
    ):
        apply(admin, "queues: [b]", "\nqueues: [b]")
    with pytest.raises(
        IllegalArgument, match=r"Line 1 of 2.yaml: max_bytes: '5 gigs' is not a size"
    ):
        apply(admin, "queues: [b]", "queues: {c: {max_bytes: 5 gigs}}")
    assert "b" not in current_catalog().queues


def test_variables_are_text_and_count_only_when_asked_for(admin):
    file = 'queues:\n  "q.${STAGE}":\n    description: ${NOTE:-none} $${KEPT}\n'
    assert "taken as it stands" in apply(admin, file).notes[0]
    assert current_catalog().queues.keys() == {"q.${STAGE}"}
    with pytest.raises(IllegalArgument, match="Line 2: The variable STAGE has no value"):
        apply(admin, file, variables={})
    apply(admin, file, "variables: {STAGE: dev}")
    outcome = apply(
        admin,
        file,
        "variables: {STAGE: dev}",
        variables={"STAGE": "prod", "NOTE": "a\n    paused: true"},
    )
    assert outcome.changes[0].values == {"description": ("", "a\n    paused: true ${KEPT}")}
    assert current_catalog().queues.keys() == {"q.${STAGE}", "q.dev", "q.prod"}


@pytest.mark.parametrize(
    ("setting", "text", "value"),
    [
        ("max_bytes", "5gb", 5 * 2**30),
        ("max_bytes", "1.5 GiB", 3 * 2**29),
        ("max_bytes", "2M", 2_000_000),
        ("retain_ms", "30s", 30_000),
        ("retain_ms", "1h 30min", 5_400_000),
        ("retain_ms", "2 Days", 172_800_000),
        ("retain_ms", "0.1ms", 1),
        ("heartbeat", "500ms", 0.5),
        ("max_depth", "5k", "5k"),
    ],
)
def test_sizes_and_spans(setting, text, value):
    assert units.plain(setting, text) == value
    assert units.plain(setting, units.spelt(setting, value)) == value


@pytest.mark.parametrize("text", ["30 fortnights", "-5s", "1,5s", "s", "5gb"])
def test_what_is_no_span(text):
    with pytest.raises(ValueError, match="is not a span"):
        units.plain("retain_ms", text)


def test_the_published_schema_is_current_and_agrees_with_the_reader():
    published = json.loads((ROOT / "docs/definitions.schema.json").read_text())
    assert published == schema.build(), "Write it again: docs/development.md has the command."
    checker = jsonschema.Draft202012Validator(published)
    checker.check_schema(published)
    pages = [path.read_text() for path in ROOT.glob("docs/*.md")]
    shown = [text for page in pages for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    for text in [(ROOT / "examples/definitions.yaml").read_text(), *shown]:
        if "scrape_configs" not in text:
            checker.validate(yaml.safe_load(text))
            transfer.validate(text.encode(), "yaml", {"HOOK_URL": "https://example.com/hook"})
    for wrong in (
        "queue: [a]",
        "queues: {a: {max_dept: 5}}",
        "queues: {a: {retain_count: 5}}",
        "queues: {a: {when_full: never}}",
        "queues: {a: {max_depth: -1}}",
        "policies: {a: {max_bytes: lots}}",
        "teams: {a: {users: {b: boss}}}",
        "subscriptions: {a: {selector: b}}",
    ):
        assert not checker.is_valid(yaml.safe_load(wrong)), wrong
        with pytest.raises(IllegalArgument, match="Line 1"):
            transfer.validate(wrong.encode(), "yaml")


def test_validating_needs_no_server_and_leaves_nothing(tmp_path):
    (file := tmp_path / "waypost.yaml").write_text(PLATFORM)
    env = {"PATH": os.environ["PATH"], "HOME": tmp_path, "WAYPOST_REDIS_URL": "nonsense"}

    def validate():
        command = [sys.executable, "-m", "waypost.cli", "validate", file]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert (validate().returncode, list(tmp_path.iterdir())) == (0, [file])
    file.write_text(PLATFORM.replace("region = ", "region == "))
    assert (ended := validate()).returncode == 2
    assert "Line 18: selector" in ended.stderr


def test_a_folder_is_applied_and_checked_for_drift(server, tmp_path):
    queue = unique()
    for path, text in {
        "queues/a.yaml": f"queues:\n  {queue}:\n    max_depth: ${{DEPTH}}\n",
        "b.YML": f"links: {{{queue}-link: {queue}}}",
        ".github/ci.yml": "jobs: []",
        "README.md": "Not YAML: at: all",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)

    def check(depth):
        return server.cli("apply", tmp_path, "--check", "--var", f"DEPTH={depth}", check=False)

    assert check(5).returncode == 1
    command = [sys.executable, "-m", "waypost.cli", "apply", tmp_path, "--env", "--yes"]
    subprocess.run(command, env=server.client_env() | {"DEPTH": "5"}, check=True)
    assert check(5).returncode == 0
    assert ((drift := check(6)).returncode, "max_depth: 5 -> 6" in drift.stdout) == (1, True)
    assert server.api("GET", f"queues/{queue}")["max_depth"] == 5
