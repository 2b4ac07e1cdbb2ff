"""A simulated web on 127.0.0.0/8, with real DNS, HTTP and HTTPS sockets, that knows its own truth."""

from webcensus.lab.builder import Planted, Truth
from webcensus.lab.deep.truth import DeepTruth, PlantedForm
from webcensus.lab.log import Log, Query
from webcensus.lab.months import Month, build_month, build_months
from webcensus.lab.running import Endpoints, Lab, LabProcess
from webcensus.lab.seeded import SeededWorld, build_world
from webcensus.lab.shaped import internet_shaped, scripted_zone, zone_shaped
from webcensus.lab.web import Ban
from webcensus.lab.world import (
    Certificate,
    Delay,
    DnsFault,
    Drip,
    Endless,
    Hang,
    InTurn,
    Page,
    Port,
    Raw,
    Request,
    Reset,
    Response,
    Route,
    Site,
    Wire,
    World,
    Zone,
    frameset,
    iframe,
    redirect,
)

__all__ = [
    "Ban",
    "Certificate",
    "DeepTruth",
    "Delay",
    "DnsFault",
    "Drip",
    "Endless",
    "Endpoints",
    "Hang",
    "InTurn",
    "Lab",
    "LabProcess",
    "Log",
    "Month",
    "Page",
    "Planted",
    "PlantedForm",
    "Port",
    "Query",
    "Raw",
    "Request",
    "Reset",
    "Response",
    "Route",
    "SeededWorld",
    "Site",
    "Truth",
    "Wire",
    "World",
    "Zone",
    "build_month",
    "build_months",
    "build_world",
    "frameset",
    "iframe",
    "internet_shaped",
    "redirect",
    "scripted_zone",
    "zone_shaped",
]
