"""Loopback servers for tests."""

import io
import socket
import socketserver
import sys
import threading
import time
import traceback
from contextlib import contextmanager, nullcontext, suppress
from urllib.parse import unquote


@contextmanager
def serve_sockets(handle, tls=None):
    """Call `handle(connection)` in a thread for each connection, and yield the port. `tls` is an `SSLContext`."""
    connections = set()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError), tls.wrap_socket(self.request, server_side=True) if tls else self.request as peer:
                connections.add(peer)
                handle(peer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            for peer in list(connections):
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)


def read_request(stream):
    """The next request as (method, target, headers, body), or None once the client has hung up."""
    line = stream.readline().decode("latin-1").split()
    if len(line) != 3:
        return None
    headers = []
    while text := stream.readline().decode("latin-1").rstrip("\r\n"):
        name, _, value = text.partition(":")
        headers.append((name, value.strip(" \t")))
    length = next((int(value) for name, value in headers if name.lower() == "content-length"), 0)
    return line[0], line[1], headers, stream.read(length)


@contextmanager
def serve(app, tls=None, *, latency=0, threaded=False, workers=None):
    """Serve a WSGI app over kept-alive HTTP/1.1, one request at a time unless `threaded`, and yield its URL.

    `environ["RAW_URI"]` is the target as it was sent. An exception in the app gives a plain 500.
    `latency` is added to each answer, and passes for all connections at once.
    Each of the `workers` stays with its connection.
    """
    worker = threading.Semaphore(workers) if workers else nullcontext()
    lock = nullcontext() if threaded else threading.Lock()

    def handle(peer):
        with worker, peer.makefile("rb") as stream:
            while request := read_request(stream):
                with lock:
                    answer = _answer(app, _environ(*request, peer.getsockname()[1], "https" if tls else "http"))
                time.sleep(latency)
                peer.sendall(answer)

    with serve_sockets(handle, tls) as port:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"


def _environ(method, target, headers, body, port, scheme):
    path, _, query = target.partition("?")
    environ = {"REQUEST_METHOD": method, "RAW_URI": target, "SCRIPT_NAME": "", "QUERY_STRING": query}
    environ |= {"PATH_INFO": unquote(path, "latin-1"), "SERVER_NAME": "127.0.0.1", "SERVER_PORT": str(port)}
    environ |= {"SERVER_PROTOCOL": "HTTP/1.1", "REMOTE_ADDR": "127.0.0.1", "wsgi.version": (1, 0)}
    environ |= {"wsgi.url_scheme": scheme, "wsgi.input": io.BytesIO(body), "wsgi.errors": sys.stderr}
    environ |= {"wsgi.multithread": True, "wsgi.multiprocess": False, "wsgi.run_once": False}
    for name, value in headers:
        key = name.upper().replace("-", "_")
        environ[key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"] = value
    return environ


def _answer(app, environ):
    head = []
    try:
        chunks = app(environ, lambda status, headers, exc_info=None: head.append((status, headers)))
        body = b"".join(chunks)
        getattr(chunks, "close", lambda: None)()
    except Exception:  # noqa: BLE001 - any server answers 500 to whatever its app raises
        traceback.print_exc()
        head.append(("500 Internal Server Error", [("Content-Type", "text/plain")]))
        body = b"Internal Server Error"
    status, headers = head[-1]
    lines = [f"HTTP/1.1 {status}", *(f"{name}: {value}" for name, value in headers if name.lower() != "content-length")]
    bodiless = status[:3] in ("204", "304")
    lines += [] if bodiless else [f"Content-Length: {len(body)}"]
    sent = b"" if bodiless or environ["REQUEST_METHOD"] == "HEAD" else body
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + sent
