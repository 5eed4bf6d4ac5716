"""The `memscan` command."""

import signal
import sys

import typer

from memscan.commands.check import check
from memscan.commands.compare import compare
from memscan.commands.demo import demo
from memscan.commands.evaluate import evaluate
from memscan.commands.export import export
from memscan.commands.review import review
from memscan.commands.scan import index, scan
from memscan.commands.schedule import schedule
from memscan.commands.train import train
from memscan.core.errors import MemscanError
from memscan.core.platforms import require_linux

app = typer.Typer(
    help="Audit a synthetic image release for copies of the real images that its generator was trained on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they could print variables, and so pixels
)
for command in (demo, scan, index, compare, train, review, export, check, evaluate, schedule):
    app.command()(command)


class _Terminated(BaseException):
    """Not an Exception, so that nothing on the way takes it for a bad file or retries it."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not break off the cleaning up
    raise _Terminated


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    try:
        require_linux()
        app(prog_name="memscan")
    except _Terminated:
        print("memscan: stopped by SIGTERM. Run the same command again to go on.", file=sys.stderr)
        sys.exit(MemscanError.exit_code)
    except MemscanError as error:
        line = "".join(letter if letter.isprintable() else " " for letter in str(error))
        print(f"memscan: {line}", file=sys.stderr)
        sys.exit(error.exit_code)
