"""`waypost serve`: keeps a private Redis, the node and a Celery worker running.

It imports no Django, and sleeps until a signal comes or the node reports.
"""

import io
import os
import resource
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from config import embedded_redis, listening
from config.children import Child, claim_folder
from config.environment import Environment, StartError
from config.sign_on import SignOn

READY = "ready"  # the node's report; any other line says why it cannot start

_OPEN_FILES = (1_048_576, 65_536, 10_240)  # macOS refuses more than the last
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
# Or else glibc returns each large batch's memory to the system, and faults it in for the next.
_MALLOC = {"MALLOC_TOP_PAD_": str(16 << 20), "MALLOC_MMAP_THRESHOLD_": str(4 << 20)}


class Supervisor:
    def __init__(self, env: Environment, folder: Path, demo: bool) -> None:
        self.env = env
        self.has_been_ready = False
        self.reports, report_fd = os.pipe()
        self.signals = _signal_pipe()
        self.redis = Child("redis", embedded_redis.command(env), folder) if env.embedded else None
        self.node = Child(
            "node", _python("config.node", str(report_fd)), folder, [report_fd], _MALLOC
        )
        # These start once the node is ready: they need its migrations, and would slow it down.
        self.helpers = [Child("worker", _python("config.worker"), folder)]
        if demo:
            self.helpers.append(Child("demo", _python("config.demo"), folder))
        self.children = [*filter(None, [self.redis]), self.node, *self.helpers]

    def run(self) -> None:
        try:
            for child in filter(None, (self.redis, self.node)):
                child.start()
            while self._watch():
                pass
        finally:
            # Redis goes last, so that the node can hand back what its clients hold.
            for stage in (self.helpers, [self.node], list(filter(None, [self.redis]))):
                for child in stage:
                    child.ask_to_stop()
                for child in stage:
                    child.wait_until_stopped()

    def _watch(self) -> bool:
        """Wait for one event and deal with it. False means that it is time to stop."""
        due = [child.restart_at for child in self.children if child.restart_at is not None]
        timeout = max(0, min(due) - time.monotonic()) if due else None
        readable, _, _ = select.select([self.signals, self.reports], [], [], timeout)
        if self.signals in readable and _STOP_SIGNALS & {*os.read(self.signals, 1024)}:
            return False
        ended = [(child, child.reap()) for child in self.children]
        # Read after reaping, so that a node's last report comes before the news of its end.
        if select.select([self.reports], [], [], 0)[0]:
            for report in os.read(self.reports, 65536).decode().splitlines():
                self._reported(report)
        for child, status in ended:
            if status is not None:
                self._ended(child, status)
            elif child.restart_at is not None and child.restart_at <= time.monotonic():
                child.start()
        return True

    def _reported(self, report: str) -> None:
        if report == READY and not self.has_been_ready:
            self.has_been_ready = True
            for child in self.helpers:
                child.start()
            print(_banner(self.env), flush=True)
        elif report != READY:
            if not self.has_been_ready:
                raise StartError(report)
            _say(report)

    def _ended(self, child: Child, status: int) -> None:
        how = f"signal {-status}" if status < 0 else f"status {status}"
        news = f"The {child.name} process ended with {how}."
        if child is self.redis and status > 0:
            news += f" {embedded_redis.last_words(self.env)}"
        if not self.has_been_ready:
            raise StartError(news)
        _say(f"{news} Starting it again.")


def _banner(env: Environment) -> str:
    tls, amqp_port = bool(env.tls_cert), env.amqp_port or env.openwire_port
    return (
        "Waypost is ready. Ctrl-C stops it.\n"
        f"  Console   {env.public_url or env.local_url}/\n"
        f"  OpenWire  {'ssl' if tls else 'tcp'}://{env.local_host}:{env.openwire_port}\n"
        f"  AMQP      {'amqps' if tls else 'amqp'}://{env.local_host}:{amqp_port}\n"
        f"  STOMP     {'stomp+ssl' if tls else 'stomp'}://{env.local_host}:{env.stomp_port}\n"
        f"  Data      {env.data_dir}"
    )


def _python(module: str, *arguments: str) -> list[str]:
    # -P keeps the current folder off the import path: it may have a `config` of its own.
    return [sys.executable, "-P", "-m", module, *arguments]


def _signal_pipe() -> int:
    """A descriptor from which each signal's number can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (*_STOP_SIGNALS, signal.SIGCHLD):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: None)
    return reader


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            return


def _say(line: str) -> None:
    print(f"waypost: {line}", file=sys.stderr, flush=True)


def become(demo: bool = False) -> None:
    """Replace this process with a bare supervisor, shedding all that it has imported."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    os.execv(sys.executable, _python("config.supervisor", *(["--demo"] if demo else [])))


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a letter of the banner.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.umask(0o077)
    _raise_open_file_limit()
    try:
        env = Environment.read()
        listening.check_exposure(env)
        listening.tls_context(env)
        SignOn.read()
        with claim_folder(env) as folder:
            listening.check_ports(env)
            Supervisor(env, folder, demo="--demo" in sys.argv).run()
    except StartError as error:
        _say(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
