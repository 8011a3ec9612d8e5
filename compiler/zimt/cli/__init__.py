"""The `zimt` command. Each subcommand is the module of its name, imported only when it runs."""

import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from zimt.cli.arguments import make_parser
from zimt.errors import ZimtError


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return exit_status(lambda: import_module(f"zimt.cli.{options.command}").main(options))


def exit_status(command: Callable[[], None]) -> int:
    """Runs a command. A fault of the user's is a message; any other keeps its traceback."""
    try:
        command()
    except ZimtError as error:
        print(f"zimt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
