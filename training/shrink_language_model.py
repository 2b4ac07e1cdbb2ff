"""Make the shipped language model from py3langid's: python -m training.shrink_language_model.

That one takes half a second to load, and its automaton walks a text byte by byte in Python. This keeps its commonest
runs of letters, in lower case, for the languages that have an ISO 639-1 code. No page of the test data goes into it.
"""

import random
from collections.abc import Container, Iterator

import numpy as np
from numpy.typing import NDArray
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from webcensus.facts import language as model

_RUNS = 30_000
_NATS_A_STEP = 0.5
_CODES = {"wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "gug": "gn", "kik": "ki", "fuv": "ff"}
_FILLER = """
lorem ipsum dolor sit amet consectetur consectetuer adipiscing adipisicing elit sed do eiusmod tempor incididunt ut
labore et dolore magna aliqua enim ad minim veniam quis nostrud exercitation ullamco laboris nisi aliquip ex ea commodo
consequat duis aute irure in reprehenderit voluptate velit esse cillum eu fugiat nulla pariatur excepteur sint occaecat
cupidatat non proident sunt culpa qui officia deserunt mollit anim id est laborum consetetur sadipscing elitr diam
nonumy eirmod invidunt aliquyam erat voluptua at vero eos accusam justo duo dolores rebum stet clita kasd gubergren sea
takimata sanctus ac accumsan aenean aliquam aliquet ante arcu auctor augue bibendum blandit condimentum congue convallis
cras curabitur cursus dapibus dictum dignissim donec dui efficitur egestas eget eleifend elementum eros etiam euismod
facilisis faucibus felis fermentum feugiat finibus fringilla fusce gravida hendrerit iaculis imperdiet integer interdum
lacinia lacus laoreet lectus leo libero ligula lobortis luctus maecenas malesuada massa mattis mauris maximus metus mi
molestie mollis morbi nam nec neque nibh nisl nullam nunc odio orci ornare pellentesque pharetra phasellus placerat
porta porttitor posuere praesent pretium proin pulvinar purus quam quisque rhoncus risus rutrum sagittis sapien
scelerisque sem semper sodales sollicitudin suscipit suspendisse tellus tempus tincidunt tortor tristique turpis
ullamcorper ultrices ultricies urna varius vehicula vel venenatis vestibulum vitae vivamus viverra volutpat vulputate
"""


def _features(source: LanguageIdentifier) -> Iterator[tuple[bytes, int]]:
    """Each feature's bytes are the shortest way to a state of the automaton that gives it."""
    moves = np.asarray(source.tk_nextmove).reshape(-1, 256)
    seen = np.arange(len(source.tk_row)) == 0
    ways, given = [(0, b"")], {-1}
    for state, way in ways:
        if (feature := source.tk_output[state]) not in given:
            given.add(feature)
            yield way, feature
        onward = moves[source.tk_row[state]]
        ways += [(onward[byte], way + bytes([byte])) for byte in np.flatnonzero(~seen[onward])]
        seen[onward] = True


def _lower(run: bytes) -> bytes:
    """A run may begin or end inside a character."""
    return model.spaced(run.decode(errors="surrogateescape").lower().encode(errors="surrogateescape"))


def _longest_ending(run: bytes, known: Container[bytes]) -> bytes:
    return next((run[-length:] for length in reversed(model.LENGTHS) if run[-length:] in known), b"")


def _hash(run: bytes) -> int:
    return int.from_bytes(run) * int(model.MULTIPLIERS[model.LENGTHS.index(len(run)), 0]) % 2**64


def _commonest(runs: list[bytes], chances: NDArray[np.float32]) -> list[bytes]:
    """Of two that would share a slot, the rarer is left out."""
    by_slot: dict[int, bytes] = {0: b""}
    for at in np.argsort(-chances.max(axis=1), kind="stable"):
        run = runs[at][-max(model.LENGTHS) :]
        if len(by_slot) < _RUNS and len(run) in model.LENGTHS and b"  " not in run:
            by_slot.setdefault(_hash(run) >> int(model.SLOT_SHIFT), run)
    return sorted(by_slot.values(), key=lambda run: (len(run), run))


def main() -> None:
    source = LanguageIdentifier.from_model_file(MODEL_FILE)
    runs, features = zip(*((_lower(run), feature) for run, feature in _features(source)), strict=True)
    codes = np.array([_CODES.get(code, code) for code in source.nb_classes])
    of_classes = np.exp(source.nb_ptc[list(features)].astype(np.float32))
    chances = np.stack([of_classes[:, codes == code].mean(axis=1) for code in model.LANGUAGES], axis=1)
    row_of = {run: row for row, run in enumerate(_commonest(list(runs), chances))}

    # What a dropped run stood for now falls to its longest ending.
    table = np.zeros((len(row_of), len(model.LANGUAGES) + 1))
    np.add.at(table[:, :-1], [row_of[_longest_ending(run, row_of)] for run in runs], chances)
    filler = " ".join(random.Random(0).choices(_FILLER.split(), k=50_000)).encode()
    endings = [_longest_ending(filler[at : at + 5], row_of) for at in range(len(filler))]
    np.add.at(table[:, -1], [row_of[ending] for ending in endings], 1)
    table[:, -1] += 0.1
    # Serbian and Uzbek have a class for each of their two scripts, and a text is in one of them.
    # Doubling would make up for all of that, and for more, since the classes overlap.
    factors = [1.6 if code in ("sr", "uz") else 1 for code in (*model.LANGUAGES, "filler")]
    fits = np.log(table / table[1:].sum(axis=0) * factors)
    costs = np.minimum(np.rint((fits.max(axis=1, keepdims=True) - fits) / _NATS_A_STEP), model.MOST_COST)
    costs[0] = 0
    np.save(model.GRAMS, np.array([_hash(run) if run else 0 for run in row_of], "<u8"))
    np.save(model.COSTS, costs.astype(np.uint8))


if __name__ == "__main__":
    main()
