"""Reading the Host header, to prevent DNS rebinding, where a site points its name at 127.0.0.1."""

import ipaddress
from urllib.parse import urlsplit


def name_in(header: str) -> str:
    """The name or address, in lower case and without its port. It is empty if malformed."""
    try:
        url = urlsplit(f"//{header}")
        is_plain = header.isascii() and url.netloc == header and "@" not in header
        return (url.hostname or "") if is_plain else ""
    except ValueError:
        return ""


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    if is_address(host):
        return ipaddress.ip_address(host).is_loopback
    return host in ("localhost", "localhost.")
