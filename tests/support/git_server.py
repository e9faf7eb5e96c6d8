"""Real `git http-backend` on loopback."""

import base64
import gzip
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class GitServer(ThreadingHTTPServer):
    """Serves one repository at `url`. `sent` has the size of each pack; `on_fetch` runs first."""

    def __init__(self, path, filters=True, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.path, self.filters, self.login = path, filters, login
        self.url = f"http://127.0.0.1:{self.server_port}/{path.name}"
        self.sent = []
        self.on_fetch = lambda: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests kill their clients."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") else body
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if server.login and given.decode() != server.login:
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        environ = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(server.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        command = ["git", "-c", f"uploadpack.allowFilter={server.filters}", "http-backend"]
        answer = subprocess.run(command, input=body, env=environ, capture_output=True).stdout
        if b"packfile\n" in answer:
            server.on_fetch()
            server.sent.append(len(answer))
        status = answer[8:11] if answer.startswith(b"Status: ") else b"200"
        self.wfile.write(b"HTTP/1.0 " + status + b" -\r\n" + answer)

    def do_POST(self):
        self.do_GET()
