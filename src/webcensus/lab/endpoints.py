"""Where a running lab listens, in the forms that the product takes."""

from dataclasses import dataclass
from typing import Any

_LOOPBACK = "127.0.0.0/8"


@dataclass(frozen=True)
class Endpoints:
    dns_port: int
    http_port: int
    https_port: int
    ca_file: str

    @property
    def resolver(self) -> str:
        return f"127.0.0.1:{self.dns_port}"


class Reachable:
    """A lab, wherever it runs. `endpoints` is set once it has started."""

    endpoints: Endpoints

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that point `webcensus.run` at the lab, and nowhere else."""
        return {
            "resolver": [self.endpoints.resolver],
            "within": [_LOOPBACK],
            "http_port": self.endpoints.http_port,
            "https_port": self.endpoints.https_port,
            "ca_file": self.endpoints.ca_file,
        }

    @property
    def arguments(self) -> list[str]:
        """Give `options` as command-line flags."""
        flags = []
        for keyword, value in self.options.items():
            for each in value if isinstance(value, list) else [value]:
                flags += [f"--{keyword.replace('_', '-')}", str(each)]
        return flags
