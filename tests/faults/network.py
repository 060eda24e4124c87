"""Hosts in network namespaces, with links between them that can be cut.

The whole of it lies in a namespace of its own, with no way to the machine's network. Every address
is a loopback one, which `route_localnet` lets cross a link. It takes root, and iproute2.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

SWITCH = "127.1.0.1"  # the address of the process that made the hosts

_INSIDE = "IN_OWN_NETWORK"
_NOBODY = "02:00:00:00:00:00"  # a hardware address that no host has
_SET_UP = (
    "ip link set lo up; ip address flush dev lo; ip address add 127.0.0.1/24 dev lo; "
    "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"
)


def is_available():
    if os.geteuid() != 0 or not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        return False
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


def isolate_this_program():
    """Start it again in a new namespace, unless that has been done."""
    if not os.environ.get(_INSIDE):
        os.execvpe("unshare", ["unshare", "--net", *sys.orig_argv], os.environ | {_INSIDE: "1"})


def _shell(commands, *runner):
    subprocess.run([*runner, "sh", "-ec", commands], check=True)


@dataclass(frozen=True)
class Host:
    address: str
    runner: tuple[str, ...]  # put before a command, to run it there


class Network(ExitStack):
    def __init__(self, count):
        super().__init__()
        assert os.environ.get(_INSIDE), "This would change the machine's own network."
        _shell(f"{_SET_UP}; ip link add name switch type bridge; ip link set switch up")
        _shell(f"ip address add {SWITCH}/24 dev switch")
        self.hosts = [self._add(number) for number in range(count)]

    def _add(self, number):
        # A namespace lasts as long as a process is in it, and this one ends with its input.
        command = ["unshare", "--net", "sh", "-c", "echo; cat"]
        keeper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(keeper).stdout.readline()
        host = Host(f"127.1.0.{10 + number}", ("nsenter", f"--net=/proc/{keeper.pid}/ns/net"))
        _shell(
            f"ip link add name port{number} type veth peer name eth0 netns {keeper.pid}; "
            f"ip link set port{number} master switch up"
        )
        up = f"{_SET_UP}; ip address add {host.address}/24 dev eth0; ip link set eth0 up"
        _shell(up, *host.runner)
        return host

    @contextmanager
    def cut(self, host, *others):
        """Packets between `host` and the others vanish, with no error for their senders."""
        ways = [pair for other in others for pair in ((host, other), (other, host))]
        for here, there in ways:
            _shell(f"ip neighbour replace {there.address} lladdr {_NOBODY} dev eth0", *here.runner)
        try:
            yield
        finally:
            for here, there in ways:
                _shell(f"ip neighbour delete {there.address} dev eth0", *here.runner)
