"""A stand-in for the hub on the loopback interface."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34
WEIGHTS = "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    """Answers as the hub does: small files itself, and the weights by a redirect to another server."""

    def log_message(self, *arguments):
        pass

    def reply(self, status, headers=(), body=b"", sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub = self.server.hub
        on_storage = self.server is hub.storage
        hub.requests.append((on_storage, self.command, self.path, self.headers))
        if on_storage:
            return self.serve_weights(hub.files[WEIGHTS], hub.troubles.pop(0) if hub.troubles else None)
        if hub.refusals:
            return self.reply(*hub.refusals.pop(0))
        if self.headers["Authorization"] not in hub.tokens:
            return self.reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if self.path.startswith("/old-name/"):
            return self.reply(307, {"Location": self.path.replace("/old-name/", "/owner/model/")})
        if not self.path.startswith("/owner/model/resolve/"):
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        name = self.path.split("/", 5)[5]
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        body = hub.files[name]
        if name == WEIGHTS:
            linked = {"X-Linked-Etag": f'"{hub.sha256}"', "X-Linked-Size": len(body)}
            return self.reply(
                302, {"Location": f"{url_of(hub.storage)}/blob", "X-Repo-Commit": COMMIT, **linked}
            )
        tag = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        return self.reply(200, {"ETag": f'W/"{tag}"', "X-Repo-Commit": COMMIT}, body)

    do_HEAD = do_GET

    def serve_weights(self, body, trouble):
        if trouble == "busy":
            return self.reply(503)
        if trouble == "limited":
            return self.reply(429, {"RateLimit": '"api";r=0;t=1'})
        if trouble == "silent":
            return self.rfile.read(1)  # Until the client hangs up.
        if trouble == "slow":
            self.reply(200, body=body, sent=0)
            for start in range(0, len(body), 8192):
                time.sleep(0.02)
                self.wfile.write(body[start : start + 8192])
            return None
        if trouble == "damaged":
            body = body[:-1] + bytes([body[-1] ^ 1])
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start == 0 or trouble == "no ranges":
            return self.reply(200, body=body, sent=5000 if trouble == "cut" else None)
        if start >= len(body):
            return self.reply(416)
        return self.reply(206, {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}, body[start:])


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class Hub:
    def __init__(self, model, home):
        self.files = {path.name: path.read_bytes() for path in model.iterdir() if path.is_file()}
        self.sha256 = hashlib.sha256(self.files[WEIGHTS]).hexdigest()
        self.requests, self.troubles, self.refusals = [], [], []
        self.tokens = [None, "Bearer made-up"]
        self.front, self.storage = self.serve(), self.serve()
        self.folder = home / "hub" / "models--owner--model"
        self.blob = self.folder / "blobs" / self.sha256
        self.env = {
            "HF_ENDPOINT": url_of(self.front) + "/",
            "HF_HOME": home,
            "HF_HUB_CACHE": home / "hub",
            "HF_TOKEN": "",
            "HF_TOKEN_PATH": home / "token",
            "HUGGING_FACE_HUB_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": 1_500_000_000,
            "no_proxy": "127.0.0.1",
        }

    def serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def ranges(self):
        return [headers["Range"] for on_storage, _, _, headers in self.requests if on_storage]
