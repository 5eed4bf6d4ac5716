"""Glob patterns, matched one folder at a time so that a walk can leave out what can't match."""

import math
import re
from fnmatch import fnmatchcase
from itertools import product

from memscan.core.errors import InputError

MAX_EXPANSIONS = 10**6
WILDCARD = re.compile(r"[*?\[]")
MAGIC = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{(\d+\.\.\d+|[^{},]*(?:,[^{},]*)+)\}")

# What is left to match of each pattern that still fits. An empty rest has matched, and takes all below it.
State = frozenset[tuple[str, ...]]
EVERYTHING: State = frozenset({()})


def expand_braces(pattern: str) -> list[str]:
    """`a-{08..10}.{tar,zip}` gives six names, as in a shell or WebDataset."""
    choices: list[list[str]] = []
    for index, piece in enumerate(_BRACES.split(pattern)):
        if index % 2 == 0 or "," in piece:
            choices.append(piece.split(",") if index % 2 else [piece])
            continue
        first, last = piece.split("..")
        numbers = range(int(first), int(last) + 1)[: MAX_EXPANSIONS + 1]
        choices.append([str(number).zfill(len(first)) for number in numbers])
    if math.prod(map(len, choices)) > MAX_EXPANSIONS:
        raise InputError(f"the braces in {pattern} stand for more than {MAX_EXPANSIONS:,} names")
    return sorted({"".join(pieces) for pieces in product(*choices)})


def start(pattern: str) -> State:
    return _settled({tuple(filter(None, choice.split("/"))) for choice in expand_braces(pattern)})


def step(state: State, name: str) -> State:
    """The state one level down, at `name`. It is empty if nothing there can match."""
    if state is EVERYTHING:
        return state
    return _settled({rest if rest[0] == "**" else rest[1:] for rest in state if fnmatchcase(name, rest[0])})


def matches(state: State, path: str) -> bool:
    for name in path.split("/"):
        state = step(state, name)
    return state is EVERYTHING


def _settled(rests: set[tuple[str, ...]]) -> State:
    for rest in list(rests):
        while rest and rest[0] == "**":  # which may stand for no folder at all
            rest = rest[1:]
            rests.add(rest)
    return EVERYTHING if () in rests else frozenset(rests)
