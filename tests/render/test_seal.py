"""Whatever a page does, the browser sends no packet. Each of the two measures must be enough alone."""

import json
import shutil
import subprocess

import pytest

import webcensus
from tests.namespaces import in_a_namespace
from tests.scenarios import run_in
from webcensus.lab import Lab, Response, Site, World, redirect
from webcensus.observe.render import seal

TARGET = "198.51.100.7"  # a public address to Chromium, whose own checks would hide some roads to a local one
ROADS = {
    "a redirect": 'fetch("/hop", {mode: "no-cors"})',
    "a WebSocket": 'new WebSocket("wss://AT/")',
    "a shared worker": """new SharedWorker(URL.createObjectURL(new Blob(['fetch("https://AT/")'])))""",
    "a fetch at pagehide": """const frame = document.body.appendChild(document.createElement("iframe"));
        frame.contentWindow.onpagehide = () => fetch("https://AT/", {keepalive: true, mode: "no-cors"});
        onpagehide = frame.contentWindow.onpagehide; frame.remove()""",
    "speculation rules": """document.head.append(Object.assign(document.createElement("script"), {
        type: "speculationrules", text: '{"prefetch": [{"source": "list", "urls": ["https://AT/"]}]}'}))""",
    "WebRTC": """const peer = new RTCPeerConnection({iceServers: [{urls: "stun:AT"}]});
        peer.createDataChannel("x"); peer.setLocalDescription()""",
    "WebTransport": 'new WebTransport("https://AT/")',
    "a frame": 'document.body.append(Object.assign(document.createElement("iframe"), {src: "https://AT/"}))',
    "a pop-up": 'open("https://AT/")',
    "a preconnection": """document.head.append(
        Object.assign(document.createElement("link"), {rel: "preconnect", href: "https://AT/"}))""",
    "a look-up": 'new WebSocket("wss://elsewhere.test/")',
}
PORTS = {road: 20_000 + number for number, road in enumerate(ROADS)}
WAY_OUT = """link add out type veth peer name other
addr add 192.0.2.1/24 dev out
link set out up
link set other up
route add default dev out
"""
RULES = """
    table inet seal {
        set reached { type ipv4_addr . inet_service; flags dynamic; }
        chain out {
            type filter hook output priority 0;
            ip daddr != 127.0.0.0/8 meta l4proto { tcp, udp } add @reached { ip daddr . th dport } drop
        }
    }
"""


def reached():
    """The addresses and ports outside the lab to which a packet went, since this was last asked."""
    listed = subprocess.check_output(["nft", "--json", "list", "set", "inet", "seal", "reached"])
    subprocess.run(["nft", "flush", "set", "inet", "seal", "reached"], check=True)
    return sorted(item["concat"] for item in json.loads(listed)["nftables"][1]["set"].get("elem", []))


def every_road(folder):
    subprocess.run(["ip", "-batch", "-"], input=WAY_OUT.encode(), check=True)
    subprocess.run(["nft", "--file", "-"], input=RULES.encode(), check=True)
    scripts = (
        f"<script>{code.replace('AT', f'{TARGET}:{PORTS[road]}')}</script>" for road, code in ROADS.items()
    )
    hop = redirect(f"https://{TARGET}:{PORTS['a redirect']}/", 302)
    world = World()
    world.add(
        "roads.test", "127.1.0.1", Site(Response(body=f"<body>{''.join(scripts)}"), routes={"/hop": hop})
    )
    (folder / "excluded.txt").write_text(TARGET)
    flags, namespace = seal.SEALING_FLAGS, seal.empty_namespace
    measures = {"flags": (flags, tuple), "namespace": ((), namespace), "neither": ((), tuple)}
    found = {}
    with Lab(world) as lab:
        within = ["127.0.0.0/8", "198.51.100.0/24"]
        run_in(lab, folder, ["roads.test"], workers=1, within=within, exclude=folder / "excluded.txt")
        for name, (seal.SEALING_FLAGS, seal.empty_namespace) in measures.items():
            copy = shutil.copytree(folder / "survey", folder / name)
            hops = sum(request.path == "/hop" for request in lab.log.requests)
            webcensus.render(copy, sandbox=False, report=False)
            assert sum(request.path == "/hop" for request in lab.log.requests) > hops
            found[name] = reached()
    return found


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_each_measure_alone_closes_every_road(tmp_path):
    found = in_a_namespace(every_road, tmp_path)
    assert (found["flags"], found["namespace"]) == ([], [])
    open_roads = {road for road, port in PORTS.items() if [TARGET, port] in found["neither"]}
    assert open_roads >= {"a WebSocket", "a shared worker", "WebRTC", "WebTransport", "speculation rules"}
    assert "a redirect" not in open_roads  # we follow those ourselves, under the guard
