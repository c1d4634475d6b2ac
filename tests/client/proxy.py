"""A bad link on loopback, between a client and a real server."""

import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# What can become of a request. With the last four, the server carries it out.
FAULTS = ("lose request", "cut request", "busy", "lose reply", "cut reply", "gateway timeout", "stall")
STALL = 1.5
# What a gateway may answer in the server's place.
PAGES = {"login page": "200 OK", "no route": "404 Not Found", "forbidden": "403 Forbidden"}


class LossyProxy(ThreadingHTTPServer):
    """`decide(method, path)` gives each request's fault, or None. `seen` lists (time, method, path)."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.url = ("127.0.0.1", port), f"http://127.0.0.1:{self.server_port}"
        self.decide, self.seen, self.retry_after = lambda method, path: None, [], "0"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, method, *faults, then=None):
        """Give these faults to the next requests with this method."""
        left = iter(faults)
        self.decide = lambda asked, path: next(left, then) if asked == method else None

    def times(self, method):
        return [when for when, asked, _ in self.seen if asked == method]


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((time.monotonic(), self.command, self.path))
        fault = self.server.decide(self.command, self.path)
        if fault == "lose request":
            return
        if fault == "busy":
            self.answer("503 Service Unavailable", f"Retry-After: {self.server.retry_after}\r\n")
            return
        if fault in PAGES:
            self.answer(PAGES[fault])
            return

        self.headers.replace_header("Connection", "close")
        head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        request = f"{self.requestline}\r\n{head}\r\n".encode() + body
        with socket.create_connection(self.server.upstream) as upstream:
            if fault == "cut request":
                upstream.sendall(request[:-3])
                return
            upstream.sendall(request)
            reply = upstream.makefile("rb").read()

        if fault == "gateway timeout":
            self.answer("504 Gateway Timeout")
        elif fault != "lose reply":
            time.sleep(STALL if fault == "stall" else 0)
            with suppress(ConnectionError):
                self.wfile.write(reply[:-3] if fault == "cut reply" else reply)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def answer(self, status, headers=""):
        head = f"HTTP/1.0 {status}\r\nContent-Type: text/html\r\n{headers}\r\n"
        self.wfile.write(f"{head}<html>The gateway speaks.</html>".encode())
