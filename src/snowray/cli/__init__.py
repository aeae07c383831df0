"""The `snowray` command.

Nothing slow is imported before `main` can catch Ctrl-C. Each command's module imports what is slow inside its
function, so help is quick.
"""

import os
import sys

# `typing` is slow to import, and type checkers know this name.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cyclopts import App

_COMMANDS = (
    "demo",
    "certify",
    "replay",
    "simulate",
    "wan",
    "sweep",
    "reproduce",
    "audit",
    "tune",
    "init",
    "node",
    "devnet",
    "backup",
    "check",
    "set",
    "refound",
    "verify",
)
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def _version() -> str:
    from importlib.metadata import version

    return version("snowray")


def _app(arguments: "Sequence[str]") -> "App":
    from importlib import import_module

    from cyclopts import App, Parameter

    app = App(
        name="snowray",
        help="Adaptive finality for Snow-family consensus. Exit 0 is success, 1 is a no, 2 is bad input.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    wanted = [name for name in _COMMANDS if name in arguments[:1]] or _COMMANDS
    for place, name in enumerate(wanted):
        command = getattr(import_module(f"snowray.cli.{name}"), name)
        if isinstance(command, App):
            command.sort_key = place
            app.command(command)
            continue
        # Plain help keeps line breaks, which the terminal should choose.
        paragraphs = (" ".join(lines.split()) for lines in (command.__doc__ or "").split("\n\n"))
        app.command(command, help="\n\n".join(paragraphs), sort_key=place)
    return app


def run(arguments: "Sequence[str]") -> int:
    """Run one command line, and return its exit status."""
    from snowray.cli.integers import refuse_fractions
    from snowray.cli.options import command_line

    command_line.set(["snowray", *arguments])
    try:
        app = _app(arguments)
        _, apps, rest = app.parse_commands(list(arguments))
        if apps[-1].default_command is not None:
            refuse_fractions(apps[-1], rest)
        return int(app(list(arguments), exit_on_error=False, print_error=False) or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        return _explain(error)


def _explain(error: Exception) -> int:
    """Print an error that is the user's to fix. Any other is a bug, and keeps its traceback."""
    from cyclopts import CycloptsError

    from snowray.cli.options import BAD_INPUT, NO
    from snowray.errors import InputError
    from snowray.finality.certificate import NoCertificateError
    from snowray.render.terminal import print_error

    if isinstance(error, OSError):
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    elif isinstance(error, InputError | CycloptsError | NoCertificateError):
        print_error(" ".join(str(error).split("\n")))
    else:
        raise error
    return NO if isinstance(error, NoCertificateError) else BAD_INPUT


def main() -> None:
    try:
        from snowray.cli.interrupts import quiet_interrupts

        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        with quiet_interrupts():
            status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    sys.exit(status)
