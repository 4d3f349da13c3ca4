"""The exit codes, and the decorator that ends every command with one."""

import asyncio
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NoReturn

import click

import billet
from billet_services.cli.output.terminal import warn


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    """Rejected, forbidden, or any other failure."""
    USAGE = 2
    """A fault in the arguments or in a file. Nothing was sent."""
    UNAVAILABLE = 3
    """No server, or no answer. What was sent may yet be applied."""
    NOT_PLACED = 4
    """A workload has no place yet, or would have none; a drain, resize or move is not done; or
    `status --check` found something that needs attention."""
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class BadInput(billet.BilletError):
    """A fault in what the user gave, found before anything was sent. It has a line for each."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


class Ambiguous(billet.BilletError):
    """What the user gave could mean several things. Each is printed on a line of its own."""

    def __init__(self, message: str, candidates: list[str]) -> None:
        super().__init__(message)
        self.candidates = candidates


@contextmanager
def as_bad_input(where: str = "") -> Iterator[None]:
    """Wraps a check of the user's input, to raise `BadInput`. `where` begins the message."""
    try:
        yield
    except BadInput:
        raise
    except billet.BilletError as error:
        raise BadInput(f"{where}: {error}" if where else str(error)) from None


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the import of an optional feature, to say what to install if it fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise billet.BilletError(
            f"{feature} needs {error.name}; install it with: pip install 'billet[{extra}]'"
        ) from None


def command(function: Callable[..., Any], *, failed: Exit = Exit.FAILED) -> click.Command:
    """As `click.command`, for a function that may be async and may return an exit code.

    A failure prints its cause without a traceback. BILLET_DEBUG=1 lets an unexpected one through.
    `failed` is the exit code of a failure that has none of its own.

    A command that reads standard input is a plain function that returns a coroutine for the rest
    of its work. Inside the event loop, Ctrl-C would not end the wait for input.
    """

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        try:
            result = function(**arguments)
            code = asyncio.run(result) if inspect.iscoroutine(result) else result
        except (KeyboardInterrupt, asyncio.CancelledError):
            code = Exit.INTERRUPTED
        except Exception as error:
            _fail(error, failed)
        if code:
            sys.exit(int(code))

    return click.command(run)


def _fail(error: BaseException, failed: Exit) -> NoReturn:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case click.ClickException() | click.exceptions.Exit() | click.Abort():
            raise error
        case BrokenPipeError():
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(int(Exit.BROKEN_PIPE))
        case BadInput():
            lines, code = error.lines, Exit.USAGE
        case billet.Rejected():
            lines, code = (f"{error} ({error.reason})",), failed
        case billet.Unavailable():
            lines, code = (str(error),), Exit.UNAVAILABLE
        case billet.BilletError():
            lines, code = (str(error),), failed
        case _ if os.environ.get("BILLET_DEBUG"):
            raise error
        case _:
            cause = f"{type(error).__name__}: {error}"
            lines, code = (f"{cause}; set BILLET_DEBUG=1 to see where",), failed
    for line in lines:
        warn(f"error: {line}")
    for candidate in error.candidates if isinstance(error, Ambiguous) else ():
        warn(f"  {candidate}")
    sys.exit(int(code))
