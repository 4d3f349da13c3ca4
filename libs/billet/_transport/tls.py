"""TLS contexts for Billet's connections to servers. They accept the same CAs on every Python."""

import ssl
from pathlib import Path


def client_context(ca_file: str | Path | None = None) -> ssl.SSLContext:
    """Verify a server's name and certificate against `ca_file`, or else the system's CAs.

    Raises `OSError` if the file cannot be loaded.
    """
    context = ssl.create_default_context(cafile=ca_file)
    accept_private_cas(context)
    return context


def accept_private_cas(context: ssl.SSLContext) -> None:
    """Accept the CAs that the servers' own clients do. Signatures, dates and names are verified.

    Python 3.13 refuses a CA with no key usage extension, which is what `openssl req -x509` makes.
    Earlier versions refuse a CA that is not a root, even if it is the one that was given.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
