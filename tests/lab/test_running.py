import errno
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.lab.clients import dial, get, look_up
from webcensus.errors import InputError, RunError
from webcensus.lab import Lab, LabProcess, Site, World

HERE = "127.1.0.1"
either_lab = pytest.mark.parametrize("kind", [Lab, LabProcess])


def world_of(server="nginx"):
    world = World()
    world.add("a.test", HERE, Site(server=server))
    return world


def python(code):
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


@either_lab
def test_two_labs_run_side_by_side_and_leave_nothing(kind):
    with kind(world_of("one")) as one, kind(world_of("two")) as two:
        assert look_up(two, "a.test") == [HERE]
        servers = [get(lab, HERE, "a.test", scheme="https").getheader("Server") for lab in (one, two)]
        assert servers == ["one", "two"]
    assert not Path(one.endpoints.ca_file).parent.exists()
    assert "webcensus-lab" not in [thread.name for thread in threading.enumerate()]


def test_every_descriptor_is_given_back_though_a_client_stays():
    with Lab(world_of()):
        pass  # libuv keeps a pipe of its own from the first loop on
    before = set(Path("/proc/self/fd").iterdir())
    with Lab(world_of()) as lab:
        sock = dial(lab, HERE, "https", "a.test")
    sock.close()
    assert set(Path("/proc/self/fd").iterdir()) <= before


def test_options_and_arguments_agree():
    with Lab(World()) as lab:
        at = lab.endpoints
    assert lab.options == {
        "resolver": [f"127.0.0.1:{at.dns_port}"],
        "within": ["127.0.0.0/8"],
        "http_port": at.http_port,
        "https_port": at.https_port,
        "ca_file": at.ca_file,
    }
    assert " ".join(lab.arguments) == (
        f"--resolver 127.0.0.1:{at.dns_port} --within 127.0.0.0/8 "
        f"--http-port {at.http_port} --https-port {at.https_port} --ca-file {at.ca_file}"
    )


@either_lab
def test_a_given_port_is_used_and_a_taken_one_is_named(kind):
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        with kind(world_of(), http_port=port) as lab:
            assert lab.options["http_port"] == port
            assert get(lab, HERE, "a.test").status == 200
            with (
                pytest.raises(RunError, match=f"cannot listen on {HERE}:{port}"),
                kind(world_of(), http_port=port),
            ):
                pass


def test_a_number_that_is_no_port_is_refused():
    with pytest.raises(InputError, match="70000 is not a port"), Lab(World(), dns_port=70000):
        pass


def test_only_loopback_addresses_get_sockets():
    world = World()
    world.add("a.test", ["0.0.0.0", "192.0.2.1", "::", HERE])
    assert list(world.listeners()) == [HERE]


def test_a_system_with_one_loopback_address_is_told_what_to_do(monkeypatch):
    bind = socket.socket.bind

    def only_localhost(sock, where):
        if where[0] != "127.0.0.1":
            raise OSError(errno.EADDRNOTAVAIL, "Can't assign requested address")
        bind(sock, where)

    monkeypatch.setattr(socket.socket, "bind", only_localhost)
    with pytest.raises(RunError, match="run it on Linux"), Lab(world_of()):
        pass


@pytest.mark.parametrize(("hard", "said"), [(2000, "served"), (200, "raise the hard limit")])
def test_the_descriptor_limit_is_raised_or_named(hard, said):
    code = f"""
import resource
from webcensus.errors import RunError
from webcensus.lab import Lab, build_world
resource.setrlimit(resource.RLIMIT_NOFILE, (64, {hard}))
try:
    with Lab(build_world(1000).world):
        print("served")
except RunError as error:
    print(error)
"""
    assert said in python(code).communicate()[0]


def test_the_process_ends_when_its_parent_is_killed():
    code = """
import time
from webcensus.lab import LabProcess, World
with LabProcess(World()) as lab:
    print(lab.pid, lab.endpoints.ca_file, flush=True)
    time.sleep(60)
"""
    with python(code) as parent:
        pid, ca_file = parent.stdout.readline().split()
        lab_process = os.pidfd_open(int(pid))
        parent.kill()
    ended = select.select([lab_process], [], [], 10)[0]
    os.close(lab_process)
    assert ended
    assert not Path(ca_file).exists()


def test_a_python_that_cannot_name_our_curve_serves_tls_too(monkeypatch):
    def unknown_group(context, name):
        raise ssl.SSLError("[EC: UNKNOWN_GROUP] unknown group")

    monkeypatch.setattr(ssl.SSLContext, "set_ecdh_curve", unknown_group)
    with Lab(world_of()) as lab:
        assert get(lab, HERE, "a.test", scheme="https").status == 200
