"""Ports on the loopback address."""

import http.client
import os
import socket
import sys

from billet_services.embedded.errors import StartError

LOOPBACK = "127.0.0.1"
ANSWER_TIMEOUT_S = 5.0

_held: dict[int, socket.socket] = {}


def free_port(wanted: int = 0, *, flag: str = "--nats-port") -> int:
    """`wanted` if nothing listens there; any free port for 0. It is held until this process ends.

    A child listens on it only later, and again after each restart. Meanwhile the kernel could
    give it to any other socket, so one stays bound to it without listening. Linux lets a server
    with SO_REUSEADDR listen beside that one. Other systems do not, so there it is released.
    """
    holder = socket.socket()
    try:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, wanted))
    except OSError as error:
        holder.close()
        cause = os.strerror(error.errno or 0).lower()
        raise StartError(
            f"cannot listen on port {wanted}: {cause}. "
            f"Stop what uses it, or choose another with {flag}"
        ) from None
    port: int = holder.getsockname()[1]
    if sys.platform != "linux" or _held.setdefault(port, holder) is not holder:
        holder.close()
    return port


def is_free(port: int) -> bool:
    try:
        free_port(port)
    except StartError:
        return False
    return True


def http_get(address: str, path: str) -> bytes | None:
    """The body of a 200 answer from `host:port`, or None for any other answer or none."""
    connection = http.client.HTTPConnection(address, timeout=ANSWER_TIMEOUT_S)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()
