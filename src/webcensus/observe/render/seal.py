"""Finding Chromium, limiting what it may cost, and cutting it off from the network.

Answering its requests ourselves is not enough: WebSockets, WebRTC, shared workers and more go past that. Two measures
each stop them all. The flags are always given, and the empty network namespace wherever the system allows one.
"""

import importlib.util
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from webcensus.errors import InputError
from webcensus.options.commands import DeepKeywords, RenderKeywords
from webcensus.progress import log

TABS = 6  # pages at a time
MAX_REQUESTS = 100  # of one page
MAX_FETCHED = 20 * 2**20  # bytes, for one page
MAX_SECONDS = 45.0  # for one page in the browser, with the waits, which are longer on a busy machine
WAIT_IF_EMPTY = 10.0  # seconds since its last request, for a timer to draw a page
MAX_SHARED = 64 * 2**20  # bytes of scripts that are kept for other pages
MAX_OF_A_VISIT, MAX_OF_A_CRAWL = 3, 10  # pages
MAX_PROCESS_MB = 1024  # of data, in any one of the browser's processes
MAX_SCRIPT_MB = 256

SEALING_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://127.0.0.1:1",
    "--proxy-bypass-list=<-loopback>",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",  # spelt --force-webrtc-…, it lets STUN out
)
_FRUGAL_FLAGS = ("--disable-gpu", "--disable-3d-apis", f"--js-flags=--max-old-space-size={MAX_SCRIPT_MB}")
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome-headless-shell")
_NOBODY = 65534


class Chromium(NamedTuple):
    command: tuple[str, ...]
    flags: tuple[str, ...]
    sandbox: bool

    def starter(self, folder: Path) -> Path:
        """Playwright takes a program and no command."""
        script = folder / "start-chromium"
        script.write_text(
            f'#!/bin/sh\nulimit -d {MAX_PROCESS_MB * 1024}\nexec {shlex.join(self.command)} "$@"\n'
        )
        script.chmod(0o700)
        return script


def sealed_chromium(given: RenderKeywords | DeepKeywords) -> Chromium:
    if given.get("scheduler"):
        raise InputError("pages are rendered on this machine alone: leave out --scheduler")
    if importlib.util.find_spec("playwright") is None:
        raise InputError("rendering needs Playwright: install webcensus with the extra [render]")
    named = given.get("browser")
    program = next(filter(None, map(shutil.which, [os.fspath(named)] if named else _PROGRAMS)), None)
    if program is None:
        raise InputError(
            f"--browser {named} is no program"
            if named
            else "rendering needs Chromium: install it, as with `apt-get install chromium`, or give --browser PATH"
        )
    if not (namespace := empty_namespace()):
        log.warning(
            "this system allows no network namespace, so only its flags keep the browser off the network"
        )
    command = (*namespace, str(Path(program).absolute()))
    return Chromium(command, (*SEALING_FLAGS, *_FRUGAL_FLAGS), given.get("sandbox", True))


def empty_namespace() -> tuple[str, ...]:
    """The start of a command that has no network. Chromium refuses its sandbox to root, so root becomes nobody."""
    if unshare := shutil.which("unshare"):
        as_user = ("--user", f"--map-user={os.getuid() or _NOBODY}", f"--map-group={os.getgid() or _NOBODY}")
        for start in ((unshare, "--net", *as_user), (unshare, "--net")):
            if subprocess.run([*start, "true"], capture_output=True, check=False).returncode == 0:
                return start
    return ()
