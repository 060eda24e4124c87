"""When a connection enters the directory."""

import pytest

from messaging.model.logins import Hello
from registry.rights import SYSTEM
from tests.engine.in_process import HELLO, in_engine, until
from waypost import InvalidClientID, Topic
from waypost.model.destinations import TemporaryQueue
from waypost.wire.frames import ConsumerSpec


async def log_in(engine, hello=HELLO, on_end=print):
    return await engine.node.sessions.open(SYSTEM, hello, on_end)


def is_listed(engine, session):
    return engine.admin.inspector.connection(session.id) is not None


@in_engine
async def test_one_that_comes_and_goes_writes_nothing(engine):
    await engine.admin.list_sessions()
    before = engine.shard.writer.generation
    await (await log_in(engine)).close()
    engine.clock.jump(1)
    await engine.admin.sync()
    assert engine.shard.writer.generation == before


@in_engine
async def test_one_that_stays_is_listed_until_it_closes(engine):
    session = await log_in(engine)
    await until(lambda: is_listed(engine, session))
    await session.close()
    assert not is_listed(engine, session)


@in_engine
async def test_whatever_depends_on_it_lists_it_at_once(engine):
    consumers = ConsumerSpec(await engine.queue())
    advisories = ConsumerSpec(Topic("ActiveMQ.Advisory.Connection"))
    for hello in (Hello("test", "here", "lasting"), Hello("test", "here", client_id="chosen")):
        assert is_listed(engine, await log_in(engine, hello))
    for act in (
        lambda session: session.subscribe(consumers, print, print),
        lambda session: session.create_temporary(TemporaryQueue("t")),
        lambda session: session.set_client_id("later"),
        lambda session: engine.admin.list_sessions(),
        lambda session: session.subscribe(advisories, lambda _: None, print),
    ):
        await act(session := await log_in(engine))
        assert is_listed(engine, session)
    assert is_listed(engine, await log_in(engine))  # since somebody listens now


@in_engine
async def test_a_generated_client_id_is_unique_too(engine):
    hello, ended = Hello("test", "here", client_id="made-up", has_generated_id=True), []
    await log_in(engine, hello)
    await log_in(engine, hello, ended.append)
    await until(lambda: ended)
    assert isinstance(ended[0], InvalidClientID)
    with pytest.raises(InvalidClientID):
        await log_in(engine, hello)
