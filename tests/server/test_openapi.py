"""The REST API against its OpenAPI schema, with requests that schemathesis makes from the schema.

To search for longer: OPENAPI_EXAMPLES=25 OPENAPI_SEED=2 scripts/test tests/server/test_openapi.py
"""

import os
import re
from contextlib import ExitStack, suppress

import hypothesis
import pytest
import requests
import schemathesis
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema
from hypothesis import strategies
from hypothesis.internal.conjecture import providers
from schemathesis import GenerationMode
from schemathesis.core import NOT_SET
from schemathesis.specs.openapi import checks

from tests.server.openapi_calls import CALLS, Call, Objects
from tests.support.server import Server

EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", 3))
THOROUGH = "OPENAPI_EXAMPLES" in os.environ  # also tries the edges of each field's range
SEED = int(os.environ.get("OPENAPI_SEED", 1))

# These of schemathesis's checks are left out:
# - not_a_server_error and positive_data_acceptance, for finer ones in `Caller.call`: 507 is the
#   answer of a full queue, and some rules cannot be put in a schema.
# - negative_data_rejection. The API reads "5" as 5 and 5 as "5", as it must for options that may
#   be in the query, and programs may rely on that. Invalid requests get every other check.
# - ignored_auth, whose wrong logins would lock the test out. test_routes.py tries each route
#   with no login.
# - Those for sequences of calls and for required headers: the schema has no links, nor those.
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]

# The only reasons for which a request that fits the schema may get 400.
BEYOND_A_SCHEMA = [
    # Names, selectors, addresses and files have grammars of their own.
    r"^InvalidName|^InvalidSelector|[Tt]he selector|^(forward_to|subscribes_to|selector): ",
    r"The name (has \d+ characters|.* (holds|has|starts) )|Use a name that|Enter a valid username",
    r"cannot name a property|without a login|Line \d+|The file has no",
    r"is not a s(ize|pan)|span a unit|^(owns|match|pattern|secret): ",
    r"^(cron|time_zone|every_ms|properties|from|to|subscription|certificate): ",
    r"wildcard is only part|valid “slug”",
    r"printable name|Give a URL|is applied alone|activemq.xml|well-formed XML|"
    r"Only YAML|is not base64|This time has passed",
    # No text field takes a NUL, and some are trimmed first. The manual says so once for all.
    r"Null characters are not allowed|This field may not be blank",
    # A value must be one that the server gave, or name something that is there.
    r"is not a (cursor|ticket|receipt)|does not exist|is not one of its former names",
    # A taken name, which is 409 when nothing else is wrong.
    r"of this name already|already exists",
    # One option rules out or requires another, or does not suit the destination.
    r"subscription (has a name|cannot omit)|name a subscription|applies to .* messages only",
    r"take a target|either a user or a group|^rights: Choose from|cannot be sent as",
    r"belongs to no name|not your present password|cannot have a JSON",
    r"keeps no messages itself|Name another target|^MessageFormat: A property",
    # JSON Schema counts 4.0 as an integer, and does not check base 64 or the range of a JMS type.
    r"Expected `int`, got `float`|Invalid base64|not (fit )?a JMS",
]

schemathesis.serializer.alias("application/x-ndjson", "application/octet-stream")

_PREFIX = "/api/v1/"
_WAITS = ("wait", "timeout", "seconds", "full_wait_ms")


def label(method, path):
    return f"{method.upper()} {path.removeprefix(_PREFIX)}"


OPERATIONS = {
    label(method, path): (path, method)
    for path, methods in SchemaGenerator().get_schema(public=True)["paths"].items()
    for method in methods
}


def closed(node):
    """The schema, made to refuse a field that it does not list, so that none goes undeclared."""
    if isinstance(node, list):
        return [closed(each) for each in node]
    if not isinstance(node, dict):
        return node
    is_object = node.get("type") == "object" and "properties" in node
    strict = {"additionalProperties": False} if is_object else {}
    return strict | {key: closed(value) for key, value in node.items()}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A server of its own, with something in each of its lists."""
    folder = tmp_path_factory.mktemp("openapi")
    with Server(folder, WAYPOST_HOST="127.0.0.1") as server, Objects(server) as objects:
        objects.fill(["$subscription", "$consumed", "$xid", "$job", "$token", "$grant"])
        yield server


@pytest.fixture(scope="module")
def schema(broker):
    loaded = schemathesis.openapi.from_dict(closed(broker.api("GET", "schema")))
    loaded.config.update(base_url=broker.url)
    # Made-up logins would set off the throttle.
    loaded.config.generation.update(with_security_parameters=False)
    return loaded


@pytest.fixture(autouse=True)
def same_requests_whatever_is_imported(monkeypatch):
    """Hypothesis also draws on the constants of the loaded modules, which would defeat the seed."""
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)


def reasons(error):
    """One for each bad field, so that a fair refusal does not hide an unfair one."""
    parts = error.get("fields") or {error["code"]: error["message"]}
    return [f"{name}: {problem}" for name, problem in parts.items()]


class Caller:
    def __init__(self, login):
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.auth = login.auth if login else None

    def call(self, case, valid=True, **headers):
        """Send a request, and hold its answer to the schema."""
        response = case.call(session=self.http, headers=headers, timeout=40, allow_redirects=False)
        told = f"{case!r} got {response.status_code} {response.text:.600}"
        assert response.status_code < 500 or response.status_code == 507, told
        case.validate_response(response, checks=CHECKS)
        if self.http.auth:
            assert response.status_code not in (401, 429), f"Locked out: {told}"
        if valid and response.status_code in (400, 405, 406, 415):
            for reason in reasons(response.json()):
                assert re.search("|".join(BEYOND_A_SCHEMA), reason), f"{reason}\n{told}"
        return response


@pytest.fixture(scope="module")
def operator(broker):
    caller = Caller(broker.admin)
    with caller.http:
        yield caller


@pytest.fixture
def limited(broker):
    """A user with few rights. Each test has its own, since the operator's calls may delete it."""
    caller = Caller(broker.login(grants={">": ["lookup", "send"]}))
    with caller.http:
        yield caller


def case_of(operation, call, objects):
    body = objects.fill(call.body)
    return operation.Case(
        path_parameters={
            p.name: objects.fill(call.member if p.name == "member" else call.target)
            for p in operation.path_parameters
        },
        query=objects.fill(call.query),
        body=body,
        media_type=None if body is NOT_SET else call.media_type or "application/json",
    )


def aim(case, known, how):
    """Point a made-up request at real objects, or it would seldom get further than a 404."""
    if how != "nothing":
        case.path_parameters = dict(known.path_parameters)
    if how == "everything":
        case.query = {**(case.query or {}), **known.query}
        if isinstance(case.body, dict) and isinstance(known.body, dict):
            case.body = case.body | known.body


def hurry(case):
    """Make each wait nothing, but for one that is out of range and so will be refused."""
    case.query = dict(case.query or {})
    for parameter in case.operation.query:
        if parameter.name in ("timeout", "seconds"):  # these wait when they are left out
            case.query.setdefault(parameter.name, 0)
    for options in (case.query, case.body if isinstance(case.body, dict) else {}):
        for name in options.keys() & _WAITS:
            if not (isinstance(options[name], int | float) and options[name] < 0):
                options[name] = 0


def for_generated(operation, mode, attempt):
    @hypothesis.seed(f"{SEED} {operation.label}")
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],  # each call changes the server, so none can be replayed
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        operation.as_strategy(mode), strategies.sampled_from(["path", "everything", "nothing"])
    )
    def generated(case, how):
        attempt(case, how, mode.is_positive)

    # No request is invalid for an operation that takes any string.
    with suppress(*[] if mode.is_positive else [hypothesis.errors.Unsatisfiable]):
        generated()


def test_the_schema_is_valid_openapi(broker):
    served = broker.api("GET", "schema")
    validate_schema(served)
    listed = {label(method, path) for path, item in served["paths"].items() for method in item}
    assert listed == OPERATIONS.keys() >= CALLS.keys()


# The Python client draws a random delay, in its own thread, when a call has closed its connection.
@pytest.mark.filterwarnings("ignore:Do not use the `random` module inside strategies")
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_answers_as_declared(name, broker, schema, operator, limited):
    path, method = OPERATIONS[name]
    operation, calls = schema[path][method], CALLS.get(name, [Call()])

    with Objects(broker) as objects:
        for call in calls:
            case = case_of(operation, call, objects)
            # A caller may ask for just the type that the schema promises.
            answers = operation.definition.raw["responses"]
            accept = ", ".join(answers[min(answers)].get("content", ["*/*"]))
            response = operator.call(case, Accept=accept)
            assert 200 <= response.status_code < 300, f"{case!r}: {response.text}"
            if etag := response.headers.get("etag"):
                assert operator.call(case, **{"If-None-Match": etag[0]}).status_code == 304
        assert Caller(None).call(case).status_code == 401

    if not (operation.path_parameters or operation.query or operation.body):
        limited.call(case)
        return

    with ExitStack() as stack:
        objects = stack.enter_context(Objects(broker))

        def attempt(case, how, valid):
            nonlocal objects
            aim(case, case_of(operation, calls[0], objects), how)
            hurry(case)
            if isinstance(case.body, dict):
                case.body.pop("url", None)  # The server would call a made-up address.
                if name == "POST bridges":
                    case.body |= {"url": objects.own_url, "paused": True}
                if name == "POST password":  # A new one, or wrong old ones, would lock us out.
                    case.body |= dict.fromkeys(case.body.keys() & calls[0].body, broker.password)
            if broker.user in (case.path_parameters or {}).values():  # that is our own login
                return
            limited.call(case, valid)
            response = operator.call(case, valid)
            if THOROUGH and method != "get" and response.status_code < 300:
                stack.close()  # the call may have used up what it was aimed at
                objects = stack.enter_context(Objects(broker))

        for mode in GenerationMode:
            for_generated(operation, mode, attempt)
            if THOROUGH:
                for case in schema.iter_coverage_cases(
                    operation, generation_modes=[mode], generation_config=schema.config.generation
                ):
                    if case.method.lower() == method:  # it also tries the methods not declared
                        attempt(case, "path", mode.is_positive)


def test_refusals_that_chance_seldom_meets_are_as_declared(broker, schema, operator):
    full = broker.queue(max_depth=1, when_full="fail")
    broker.api("POST", f"send/{full}", "fills it")
    refused = [
        ("POST send/{name}", Call(full, body="no room"), 507, "code"),
        ("POST repair/{name}", Call("$queue", body={"action": "move", "to": full}), 409, "left"),
        ("POST queues", Call(body="name: q", media_type="text/plain"), 415, "code"),
        ("POST queues", Call(body={"name": "q", "colour": "red"}), 400, "fields"),
        ("POST request/{name}", Call("$queue", {"timeout": 0}), 408, "code"),
    ]
    with Objects(broker) as objects:
        for name, call, status, field in refused:
            path, method = OPERATIONS[name]
            response = operator.call(case_of(schema[path][method], call, objects), valid=False)
            assert (response.status_code, field in response.json()) == (status, True)
