"""What a server's SYN-ACK shows of its TCP/IP stack, and the text that a survey stores it as."""

from collections.abc import Iterator
from dataclasses import dataclass

_END, _NOP, _MSS, _SCALE, _SACK, _TIMESTAMPS = 0, 1, 2, 3, 4, 8
_TCP_HEADER = 20
NEGOTIATED = "STW"  # a server sends these options only where the SYN had them


@dataclass(frozen=True, slots=True, kw_only=True)
class Signature:
    """Without `ttl` it comes from TCP_INFO, which shows neither the IP header nor the options' order."""

    ip: int | None = None  # 4 or 6
    ttl: int | None = None  # as it arrived
    df: bool | None = None
    zero_id: bool | None = None
    window: int | None = None
    options: tuple[str, ...] = ()  # as `read_options` spells them
    offered: str | None = None  # those of NEGOTIATED that the SYN had, if we know

    @property
    def captured(self) -> bool:
        return self.ttl is not None

    def value(self, letter: str) -> int | None:
        """The number of an option, such as 1460 for `M`."""
        return next((int(option[1:]) for option in self.options if option[0] == letter and option[1:]), None)

    def __str__(self) -> str:
        numbers = {"ip": self.ip, "ttl": self.ttl, "df": self.df, "id0": self.zero_id, "win": self.window}
        fields = [f"{name}={number:d}" for name, number in numbers.items() if number is not None]
        offered = [] if self.offered is None else [f"syn={self.offered}"]
        return " ".join([*fields, f"opt={','.join(self.options)}", *offered])

    @classmethod
    def parse(cls, text: str) -> "Signature":
        """The inverse of `str`."""
        fields = dict(field.split("=") for field in text.split())
        numbers = {name: int(value) for name, value in fields.items() if value.isdecimal()}
        return cls(
            ip=numbers.get("ip"),
            ttl=numbers.get("ttl"),
            df=bool(numbers["df"]) if "df" in numbers else None,
            zero_id=bool(numbers["id0"]) if "id0" in numbers else None,
            window=numbers.get("win"),
            options=tuple(filter(None, fields["opt"].split(","))),
            offered=fields.get("syn"),
        )

    @classmethod
    def of_ipv4(cls, header: bytes, segment: bytes, offered: str | None) -> "Signature":
        return cls(
            ip=4,
            ttl=header[8],
            df=bool(header[6] & 0x40),
            zero_id=header[4:6] == b"\0\0",
            window=int.from_bytes(segment[14:16]),
            options=tuple(read_options(segment)),
            offered=offered,
        )

    @classmethod
    def of_ipv6(cls, hop_limit: int, segment: bytes, offered: str | None) -> "Signature":
        window = int.from_bytes(segment[14:16])
        options = tuple(read_options(segment))
        return cls(ip=6, ttl=hop_limit, window=window, options=options, offered=offered)


def read_options(segment: bytes) -> Iterator[str]:
    """A TCP header's options in order: M1460, W7, S, T, N (no-op), E (end), X34 (another kind), ? (broken)."""
    rest = segment[_TCP_HEADER : (segment[12] >> 4) * 4]
    while rest:
        kind, size = rest[0], 1
        if kind == _END:
            yield "E"
            return
        if kind == _NOP:
            yield "N"
        elif len(rest) > 1 and 2 <= (size := rest[1]) <= len(rest):
            yield _spell(kind, rest[2:size])
        else:
            yield "?"
            return
        rest = rest[size:]


def _spell(kind: int, value: bytes) -> str:
    if (kind, len(value)) == (_TIMESTAMPS, 8):
        # A clock differs in each packet. It tells a stack only where it starts anew for each connection.
        clock = int.from_bytes(value[:4])
        return f"T{clock}" if clock <= 1 else "T"
    if (kind, len(value)) == (_MSS, 2):
        return f"M{int.from_bytes(value)}"
    if (kind, len(value)) == (_SCALE, 1):
        return f"W{value[0]}"
    return "S" if (kind, len(value)) == (_SACK, 0) else f"X{kind}"
