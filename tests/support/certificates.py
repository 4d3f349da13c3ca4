"""A private CA as people make one by hand, which Python 3.13 refuses by default."""

import ssl
import subprocess
from pathlib import Path

from tests.support.tools import installed_tool


def hand_made_ca(folder: Path) -> tuple[Path, Path]:
    """The files of a CA with no key usage, and of a key and certificate for 127.0.0.1 from it."""

    def openssl(*options):
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        command = [installed_tool("openssl"), "req", "-x509", "-config", "empty.cnf", *new_key]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    (folder / "empty.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    openssl(
        *("-subj", "/CN=Our CA", "-addext", "basicConstraints=critical,CA:true"),
        *("-keyout", "ca.key", "-out", "ca.pem"),
    )
    openssl(
        *("-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "server.key", "-out", "server.crt"),
    )
    identity = folder / "server.pem"
    identity.write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    return folder / "ca.pem", identity


def verify_as_python_3_13_does(monkeypatch):
    create_default_context = ssl.create_default_context

    def strict(*arguments, **options):
        context = create_default_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
