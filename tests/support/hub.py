"""A mock Hugging Face Hub on localhost that serves one file."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class MockHub:
    content: bytes
    token: str | None = None
    """If set, requests without this bearer token get HTTP 401."""
    redirect_url: str | None = None
    """If set, authorised requests are redirected there."""
    error_status_codes: list = field(default_factory=list)
    """The next requests are answered with these, one each."""
    supports_range: bool = True
    sends_content_length: bool = True
    max_body_bytes: int | None = None
    """If set, the connection is closed after this many bytes of each response."""
    url: str = ""
    requests: list = field(default_factory=list)
    """Each request's path and headers."""


@contextmanager
def serve_hub(hub):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append((self.path, self.headers))
            if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
                self.send_error(401)
                return
            if hub.error_status_codes:
                self.send_error(hub.error_status_codes.pop(0))
                return
            if hub.redirect_url:
                self.send_response(302)
                self.send_header("Location", hub.redirect_url)
                self.end_headers()
                return
            requested_start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
            start = requested_start if hub.supports_range else 0
            if start and start >= len(hub.content):
                self.send_error(416)
                return
            self.send_response(206 if start else 200)
            if hub.sends_content_length:
                self.send_header("Content-Length", str(len(hub.content) - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(hub.content) - 1}/{len(hub.content)}")
            self.end_headers()
            self.wfile.write(hub.content[start:][: hub.max_body_bytes])

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
