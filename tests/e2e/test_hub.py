"""Downloads, from a stand-in for the hub on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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
            return self.reply(302, {"Location": f"{url_of(hub.storage)}/blob", "X-Repo-Commit": COMMIT, **linked})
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
        self.files = {name: (model / name).read_bytes() for name in ("config.json", WEIGHTS, "tokenizer.json")}
        self.sha256 = hashlib.sha256(self.files[WEIGHTS]).hexdigest()
        self.requests, self.troubles = [], []
        self.front, self.storage = self.serve(), self.serve()
        self.folder = home / "hub" / "models--owner--model"
        self.blob = self.folder / "blobs" / self.sha256
        self.env = {
            "HF_ENDPOINT": url_of(self.front) + "/",
            "HF_HOME": home,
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


@pytest.fixture
def hub(tiny_run, tmp_path):
    hub = Hub(tiny_run / "latest", tmp_path)
    yield hub
    hub.close()


def test_the_cache_has_the_standard_layout_and_serves_from_then_on(gptsmith, hub):
    assert gptsmith.json("inspect", "owner/model", env=hub.env)["model"]["layers"] == 2
    link = hub.folder / "snapshots" / COMMIT / WEIGHTS
    assert (hub.folder / "refs" / "main").read_text() == COMMIT
    assert str(link.readlink()) == f"../../blobs/{hub.sha256}"
    assert link.read_bytes() == hub.files[WEIGHTS]

    hub.requests.clear()
    gptsmith("inspect", "owner/model", env=hub.env)
    assert {method for _, method, _, _ in hub.requests} == {"HEAD"}
    hub.requests.clear()
    gptsmith("inspect", "owner/model", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert not hub.requests
    hub.front.RequestHandlerClass = type("Down", (Handler,), {"do_HEAD": lambda self: self.reply(503)})
    assert "in the cache" in gptsmith("inspect", "owner/model", env=hub.env).stderr


def test_the_token_goes_to_the_hub_alone(gptsmith, hub):
    result = gptsmith("inspect", "old-name", env=hub.env | {"HF_TOKEN": "made-up\n"})
    seen = {(on_storage, headers["Authorization"]) for on_storage, _, _, headers in hub.requests}
    assert seen == {(False, "Bearer made-up"), (True, None)}
    assert "made-up" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("troubles", "ranges"),
    [
        (["busy"], [None, None]),
        (["silent"], [None, None]),
        (["cut"], [None, "bytes=5000-"]),
        (["cut", "no ranges"], [None, "bytes=5000-"]),
        (["damaged"], [None, None]),
    ],
)
def test_a_troubled_download_is_tried_again(gptsmith, hub, troubles, ranges):
    hub.troubles = troubles
    gptsmith("inspect", "owner/model", env=hub.env | {"HF_HUB_DOWNLOAD_TIMEOUT": 1})
    assert hub.ranges() == ranges
    assert hub.blob.read_bytes() == hub.files[WEIGHTS]


@pytest.mark.parametrize(("length", "requests"), [(700, 1), (None, 1), ("rubbish", 2)])
def test_what_an_earlier_process_left_is_continued(gptsmith, hub, length, requests):
    left = b"rubbish" if length == "rubbish" else hub.files[WEIGHTS][:length]
    hub.blob.parent.mkdir(parents=True)
    hub.blob.with_suffix(".incomplete").write_bytes(left)
    gptsmith("inspect", "owner/model", env=hub.env)
    assert hub.ranges() == [f"bytes={len(left)}-", None][:requests]
    assert hub.blob.read_bytes() == hub.files[WEIGHTS]


def test_a_rate_limit_sets_the_wait(gptsmith, hub):
    hub.troubles = ["limited"]
    assert "again in 1.0 s" in gptsmith("inspect", "owner/model", env=hub.env).stderr


def test_a_file_that_never_matches_its_hash_is_not_kept(gptsmith, hub):
    hub.troubles = ["damaged", "damaged"]
    assert "hash" in gptsmith("inspect", "owner/model", env=hub.env, status=1).stderr
    assert not list(hub.blob.parent.glob(hub.sha256 + "*"))


def test_refusals_name_the_cause(gptsmith, hub):
    assert "HF_TOKEN" in gptsmith.refuses("inspect", "owner/other", env=hub.env)
    assert "HF_HUB_OFFLINE" in gptsmith.refuses("inspect", "owner/model", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert not (hub.folder.parent).exists()
    del hub.files[WEIGHTS]
    assert "has no model.safetensors" in gptsmith.refuses("inspect", "owner/model", env=hub.env)
