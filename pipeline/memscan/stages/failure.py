"""Keep the cause of a failed run beside its output, since a job's cluster is deleted with all its logs.

An error's text can quote a file's name or its contents, so only source code, kinds of error and nodes are kept.
"""

import linecache
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version

import ray

from memscan.core.errors import InputError, MemscanError
from memscan.storage.location import Location
from memscan.storage.outputs import FAILURE_FILE

_REMOTE_FRAME = re.compile(r'^  File "(.+\.pyx?)", line (\d+), in ([\w.<>]+)$', re.MULTILINE)
_STATEMENT_LINES = 6  # at most, of a statement that raises


@contextmanager
def keeping_failure(folder: Location) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(MemscanError):  # the output's own store may be what failed
            (folder / FAILURE_FILE).write_bytes(describe(error).encode(errors="backslashreplace"))
            if isinstance(error, MemscanError) and not isinstance(error, InputError):
                error.args = (f"{error} (see {folder / FAILURE_FILE})",)
        raise


def describe(error: BaseException) -> str:
    lines = [f"memscan {version('memscan')} on Ray {ray.__version__} failed at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."]
    lines.append("The errors follow, each caused by the next. Their texts may name a file, and are only in the log.")
    for each in _chain(error):
        lines += ["", _kind(each), *(line for frame in _frames(each) for line in _source(*frame))]
    return "\n".join([*lines, "", "Nodes", *map(_node, ray.nodes()), ""])


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error.__cause__ or error.__context__


def _kind(error: BaseException) -> str:
    code = getattr(error, "errno", None)
    return type(error).__name__ + (f": {os.strerror(code)}" if isinstance(code, int) else "")


def _frames(error: BaseException) -> list[tuple[str, int, str]]:
    """A worker's stack arrives only as text."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return [(file, int(line), name) for file, line, name in _REMOTE_FRAME.findall(str(error))]
    return [(frame.filename, frame.lineno or 0, frame.name) for frame in traceback.extract_tb(error.__traceback__)]


def _source(file: str, number: int, function: str) -> list[str]:
    """A whole `raise`, which gives the error's text without the values in it."""
    code = [linecache.getline(file, number).strip()]
    while code[0].startswith("raise ") and len(code) < _STATEMENT_LINES and _is_open("".join(code)):
        code.append(linecache.getline(file, number + len(code)).strip())
    return [f"  {file}:{number} in {function}", f"    {' '.join(code)}"]


def _is_open(code: str) -> bool:
    return code.count("(") > code.count(")")


def _node(node: dict) -> str:
    has = node["Resources"]
    state = "alive" if node["Alive"] else f"lost: {node['DeathReasonMessage']}"
    size = f"{has.get('CPU', 0):g} CPUs, {has.get('GPU', 0):g} GPUs, {has.get('memory', 0) / 1e9:.1f} GB"
    return f"  {node['NodeManagerAddress']} ({size}) {state}"
