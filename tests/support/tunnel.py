"""A proxy on loopback that speaks HTTP's CONNECT and SOCKS5, and leads to one port only."""

import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from select import select


@contextmanager
def tunnel_to(port, *, certificate=None, refusal=None):
    """Yields the server. Its `address` is its own, and `tunnels` has the start of each request.

    With a `refusal`, it answers each request with those bytes, and hangs up.
    """

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            greeting = client.recv(4096)
            if refusal:
                client.sendall(refusal)
                return
            if greeting.startswith(b"\x05"):
                client.sendall(b"\x05\x00")
                client.recv(4096)
                client.sendall(b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00")
            else:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            server.tunnels.append(greeting)
            with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                _relay(client, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.daemon_threads, server.tunnels = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _relay(one, other):
    while True:
        for source in select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
