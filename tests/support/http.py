"""A small JSON server on loopback, which stands in for a fleet's API or a webhook."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    client_name: str | None = None


@contextmanager
def json_server(respond, *, certificate=None, client_authority=None, port=0):
    """Yields the URL. `respond(request)` returns a status and a body, as bytes or as a value.

    With a trustme `certificate`, it speaks TLS. It takes clients' certificates that the trustme
    `client_authority` signed.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            peer = self.connection.getpeercert() if client_authority else None
            client = peer and dict(field for [field] in peer["subject"])["commonName"]
            status, reply = respond(
                Request(url.path, dict(parse_qsl(url.query)), self.headers, body, client)
            )
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            with suppress(OSError):  # The client may have timed out.
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            if client_authority:
                client_authority.configure_trust(context)
                context.verify_mode = ssl.CERT_OPTIONAL
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
