import pytest

from tests.engine.conftest import client_of  # noqa: F401
from tests.support.redis_cluster import RedisCluster


@pytest.fixture(scope="module")
def _module_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def cluster(_module_cluster):
    """Three empty primaries, for tests that leave them running and their slots in place."""
    for each in _module_cluster.servers:
        each.client.flushall()
    return _module_cluster


@pytest.fixture
def server_on(make_server, tmp_path):
    """`server_on(cluster)` gives a running Server, with a spool."""

    def make(cluster, **env):
        env = {"WAYPOST_REDIS_URL": cluster.url, "WAYPOST_SPOOL_URL": tmp_path / "spool", **env}
        return make_server(**env).start()

    return make
