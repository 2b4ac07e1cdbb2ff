"""The parts of a content fingerprint. Comparing them needs neither the HTML parser nor NumPy."""

from typing import NamedTuple, Self

SKETCH_SIZE = 128


class Reading(NamedTuple):
    name: str
    """A hash of the title, and of a shell's files. Near-duplicates agree on it."""
    heading: str
    size: int
    """About the number of distinct shingles, and so of the letters."""
    sketch: bytes

    def __str__(self) -> str:
        return f"{self.name}:{self.heading}:{self.size}:{self.sketch.hex()}"

    @classmethod
    def parse(cls, text: str) -> Self:
        name, heading, size, sketch = text.split(":")
        return cls(name, heading, int(size), bytes.fromhex(sketch))


def readings(fingerprint: str) -> tuple[Reading, Reading]:
    """With the labels of the host's name, and without."""
    both = [Reading.parse(part) for part in fingerprint.split()]
    return both[0], both[-1]
