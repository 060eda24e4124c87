"""The pytest fixtures that applications use."""

USERS_TEST = """
import waypost

def test_round_trip(waypost_server, waypost_connection):
    waypost_server.queue("orders", bind=["jms/orders"])
    session = waypost_connection.session()
    session.send("jms/orders", "x")
    with waypost.InitialContext() as names:
        assert session.consumer(names.lookup("jms/orders")).receive(timeout=20).body == "x"
"""


def test_a_users_test_gets_a_private_server(programs):
    (programs.folder / "test_app.py").write_text(USERS_TEST)
    # Were the private server to inherit this setting, it could not start.
    run = programs.start("-m", "pytest", "-q", WAYPOST_REDIS_URL="unix:///nonexistent/redis.sock")
    assert run.process.wait(170) == 0, run.log()
    assert "1 passed" in run.log()
