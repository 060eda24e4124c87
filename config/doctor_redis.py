"""The doctor's checks of Redis: of its one primary, or of each that a cluster has."""

import shutil
from collections.abc import Collection

from config import redis_rights
from config.doctor_storage import Verdict
from config.environment import Environment
from messaging.engine.sending.capacity import disk_room
from messaging.model.limits import MIB
from messaging.operations.wording import counted
from messaging.store import health, survey
from messaging.store.locator import Locator
from messaging.store.topology import Topology

_AWAY: Verdict = "fail", "Away: no primary that answers serves their slots."


async def examine(env: Environment, registry_id: str | None) -> list[tuple[str, Verdict]]:
    """Each finding with its name. There is no `registry_id` before the first start."""
    locator, away = Locator(env.redis_url), list[int]()
    async with survey.primaries(locator, away) as primaries:
        verdicts = [await _primary(env, locator, each, registry_id) for each in primaries]
        if not locator.topology:
            return [("Redis", verdicts[0])]
        found = [
            (_named(away), _AWAY)
            if away
            else ("Redis", await _cluster(locator.topology, primaries))
        ]
    for primary, (result, detail) in zip(primaries, verdicts, strict=True):
        found.append((_named(primary.shards), (result, f"{primary.server}: {detail}")))
    return found


def _named(shards: Collection[int]) -> str:
    return f"Shard{'s' * (len(shards) > 1)} {', '.join(map(str, shards))}"


async def _primary(
    env: Environment, locator: Locator, primary: survey.Primary, registry_id: str | None
) -> Verdict:
    link, replicas, shards = primary.link, primary.replicas, list(primary.shards.values())
    if refused := await redis_rights.refused(
        primary.server, shards[0], with_replicas=bool(replicas)
    ):
        return "fail", f"Its user may not use {', '.join(refused)}. Give it: {redis_rights.RULE}"
    fields = health.parse_info(await link.ask("INFO"))
    version, memory = health.check_version(fields), health.memory(fields)
    weaknesses = await health.weaknesses(link)
    for keys in shards if registry_id else ():
        assert registry_id is not None
        await health.check_identity(link, keys, registry_id, locator.url.shards, may_be_new=False)
    if fields["role"] != "master":
        return "fail", "It is a replica. Name the primary, or its Sentinels."
    if weaknesses:
        detail = f"It could lose confirmed messages: {'; '.join(weaknesses)}."
        return "warn" if env.allow_weak_durability else "fail", detail
    if env.embedded and disk_room(shutil.disk_usage(env.data_dir).free, memory) <= 0:
        return "fail", f"Sends are refused: the disk of {env.data_dir} is too full."
    if not memory.limit_bytes:
        return "warn", "It has no maxmemory, so it can use up the machine's memory."
    used, most = memory.used_bytes // MIB, memory.send_limit_bytes // MIB
    detail = f"{version}, {len(replicas)} replicas, {used:,} MiB used; sends stop at {most:,} MiB"
    return "fail" if used >= most else "warn" if used >= 0.8 * most else "ok", detail


async def _cluster(topology: Topology, primaries: list[survey.Primary]) -> Verdict:
    reports, concerns = await topology.reports(), []
    if moving := [str(report.server) for report in reports if report.myself.is_resharding]:
        concerns.append(
            f"A slot is moving at {' and '.join(moving)}, and any shard in it waits. If nothing is "
            "resharding, run: redis-cli --cluster fix"
        )
    for primary in primaries:
        setting = await primary.link.ask("CONFIG", "GET", "cluster-require-full-coverage")
        if setting[1:] == [b"yes"]:
            concerns.append(
                f"{primary.server} stops serving while any other primary is away. Set "
                "cluster-require-full-coverage to no."
            )
            break
    serving, used = sum(bool(report.myself.slots) for report in reports), len(primaries)
    counts = sorted(len(primary.shards) for primary in primaries)
    if serving > used or counts[-1] > 2 * counts[0]:
        concerns.append(
            f"The {serving} primaries have from {counts[0] if serving == used else 0} to "
            f"{counts[-1]} shards each. Move some of the slots that the Health page lists."
        )
    if concerns:
        return "warn", " ".join(concerns)
    return "ok", f"A cluster with {counted(sum(counts), 'shard')} on {used} of {len(reports)} nodes"
