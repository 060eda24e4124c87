"""What mypy tells an application about its use of the client.

One run checks every program here, with none of this project's own settings.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support.server import ROOT


def first_program(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


ASYNC_WORKER = """
import waypost
from waypost import aio

@waypost.message_driven("jms/orders", final_errors=KeyError)
async def bill(message: aio.Message) -> None:
    await message.session.send("jms/invoices", message.body)
    await message.reject("no")

# The plain class suits either client.
@waypost.message_driven("jms/orders", final_errors=[KeyError, ValueError])
async def ship(message: waypost.Message) -> None:
    await message.session.send("jms/shipped", message.body)
"""

ASYNC_CLIENT = """
import waypost
from waypost import aio

async def show(message: aio.Message) -> None: ...
async def show_any(message: waypost.Message) -> None: ...

async def main() -> None:
    async with aio.InitialContext() as names:
        factory = await names.lookup("jms/FastFactory", aio.ConnectionFactory)
    async with factory.connect() as connection:
        session = connection.session(ack="client")
        await show(await session.send("jms/orders", aio.TextMessage("x")))
        await session.send_async("jms/orders", "x", on_completion=show)
        consumer = await session.consumer("jms/orders")
        if first := await consumer.receive(timeout=5):
            await first.nack(delay=1)
        async for message in consumer:
            if isinstance(message, aio.MapMessage):
                message.read("id")
            await message.acknowledge()
        consumer.listen(show)
        consumer.listen(show_any)
        await session.commit()
"""

LOOKUPS = """
from typing import assert_type
import waypost

with waypost.InitialContext() as names:
    assert_type(names.lookup("jms/orders", waypost.Queue), waypost.Queue)
    assert_type(names.lookup("news", waypost.Topic), waypost.Topic)
    assert_type(names.lookup("jms", waypost.Context).create_subcontext("eu"), waypost.Context)
    names.lookup("fast", waypost.ConnectionFactory).connect(transport="tcp")
    untyped: waypost.Queue = names.lookup("jms/orders")
"""

CORRECT = {
    "readme": first_program("README.md"),
    "manual": first_program("docs/python-client.md"),
    "async_worker": ASYNC_WORKER,
    "async_client": ASYNC_CLIENT,
    "lookups": LOOKUPS,
    **{path.stem: path.read_text() for path in (ROOT / "examples").glob("*.py")},
}

# A correct program, what to replace in it and with what, and the code of mypy's error.
MISTAKES = {
    "connect_keyword": ("readme", ".connect()", ".connect(prefech=1)", "call-arg"),
    "ack_mode": ("readme", 'ack="client"', 'ack="clinet"', "arg-type"),
    "send_keyword": ("readme", "priority=", "priorty=", "call-arg"),
    "consumer_keyword": ("readme", "selector=", "selecter=", "call-arg"),
    "message_attribute": ("readme", "message.body", "message.bdoy", "union-attr"),
    "transport": ("lookups", '"tcp"', '"udp"', "arg-type"),
    "kind": ("lookups", "waypost.ConnectionFactory", "waypost.Queue", "attr-defined"),
    "handler_keyword": ("quoting", "concurrency=", "concurency=", "call-arg"),
    "async_keyword": ("with_asyncio", ".connect()", ".connect(prefech=1)", "call-arg"),
    "async_mode": ("async_client", 'ack="client"', 'ack="clinet"', "arg-type"),
    "async_send_keyword": ("async_client", 'Message("x")', 'Message("x"), tll=1', "call-arg"),
    "await_receive": ("async_client", "await consumer.rec", "consumer.rec", "attr-defined"),
    "await_lookup": ("with_asyncio", "await names.lookup", "names.lookup", "attr-defined"),
    "await_consumer": ("async_client", "await session.cons", "session.cons", "attr-defined"),
    "await_commit": ("async_client", "await session.commit", "session.commit", "unused-coroutine"),
    "await_ack": ("async_client", "await message.ack", "message.ack", "unused-coroutine"),
    "await_nack": ("async_client", "await first.nack", "first.nack", "unused-coroutine"),
    "await_send": ("async_worker", "await message.session", "message.session", "unused-coroutine"),
    "await_reject": ("async_worker", "await message.reject", "message.reject", "unused-coroutine"),
}  # fmt: skip


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Mypy's lines of complaint, by program."""
    folder = tmp_path_factory.mktemp("application")
    programs = dict(CORRECT)
    for name, (base, right, wrong, _) in MISTAKES.items():
        assert right in CORRECT[base], name
        programs[name] = CORRECT[base].replace(right, wrong)
    for name, text in programs.items():
        (folder / f"{name}.py").write_text(text)
    # On PYTHONPATH the client counts as installed, so its types are used only with `py.typed`.
    ended = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", "--check-untyped-defs", "."],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "client")},
        capture_output=True,
        text=True,
    )
    assert f"{len(programs)} source files" in ended.stdout, ended.stdout + ended.stderr
    found = defaultdict(list)
    for name, error in re.findall(r"^(\w+)\.py:(\d+: error: .*)", ended.stdout, re.MULTILINE):
        found[name].append(error)
    return found


@pytest.mark.parametrize("name", sorted(CORRECT))
def test_a_correct_program_passes_mypy(errors, name):
    assert errors[name] == []


@pytest.mark.parametrize("name", MISTAKES)
def test_mypy_catches_a_mistake(errors, name):
    base, *_, code = MISTAKES[name]
    new = set(errors[name]) - set(errors[base])
    assert any(error.endswith(f"[{code}]") for error in new), errors[name]
