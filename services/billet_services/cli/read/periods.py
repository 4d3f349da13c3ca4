"""Checks the times that a command was given, before anything is sent."""

import time
from collections.abc import Callable

import click

import billet
from billet_services.formatting import printable


def check_times(read: Callable[[int], object]) -> None:
    """`read` is given the present time, and raises `Rejected` as the server would."""
    try:
        read(time.time_ns() // 1000)
    except billet.Rejected as error:
        raise click.UsageError(f"--{printable(error)}") from None
