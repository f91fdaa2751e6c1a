"""We and huggingface_hub, given the same server on the loopback interface and the same cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2e.conftest import corpus, tiny_data, tiny_run  # noqa: F401
from e2e.loopback_hub import COMMIT, WEIGHTS, Hub
from e2e.test_hub_data import NAME, letters, server  # noqa: F401

DOWNLOAD = """
import sys, huggingface_hub
for name in ("config.json", "model.safetensors"):
    huggingface_hub.hf_hub_download("owner/model", name, revision=sys.argv[1])
"""


def python(script, *arguments, env, prefix=()):
    quiet = {"HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_DISABLE_UPDATE_CHECK": 1}
    env = os.environ | {name: str(value) for name, value in (env | quiet).items()}
    return subprocess.run(
        [*prefix, sys.executable, "-c", script, *arguments], env=env, capture_output=True, text=True
    )


@pytest.fixture
def hub(tiny_run, tmp_path):  # noqa: F811
    hub = Hub(tiny_run / "latest", tmp_path)
    yield hub
    hub.close()


@pytest.fixture
def clients(gptsmith, hub):
    """Each fetches the model, and gives the finished process."""

    def theirs(revision="main", prefix=(), **env):
        return python(DOWNLOAD, revision.replace("%2F", "/"), env=hub.env | env, prefix=prefix)

    def ours(revision="main", prefix=(), **env):
        env = os.environ | {name: str(value) for name, value in (hub.env | env).items()}
        command = [*prefix, *gptsmith.command("inspect", f"owner/model@{revision}")]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return {"theirs": theirs, "ours": ours}


@pytest.fixture(params=["theirs", "ours"])
def fetch(request, clients):
    return clients[request.param]


def succeeds(result):
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("revision", ["main", "my%2Fbranch"])
def test_what_one_has_fetched_serves_either_offline(hub, clients, fetch, revision):
    succeeds(fetch(revision))
    assert "/" + revision + "/" in hub.requests[0][2]
    hub.requests.clear()
    for client in clients.values():
        succeeds(client(revision, HF_HUB_OFFLINE=1))
    assert not hub.requests


def test_the_tokens_older_variable(hub, fetch):
    hub.tokens = ["Bearer made-up"]
    succeeds(fetch(HUGGING_FACE_HUB_TOKEN="made-up"))


def test_a_stale_token_is_named(fetch):
    message = fetch(HF_TOKEN="stale").stderr
    assert "Invalid credentials" in message and "no repository" not in message
    succeeds(fetch(HF_TOKEN="stale", HF_HUB_DISABLE_IMPLICIT_TOKEN=1))


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Log in first"}, ["gated", "Log in first"]),
        (403, {"X-Error-Message": "This token may not"}, ["403", "This token may not"]),
    ],
)
def test_the_servers_reason_is_passed_on(hub, fetch, status, headers, words):
    hub.refusals = [(status, headers)] * 9
    message = fetch().stderr
    assert all(word in message for word in words), message


def test_a_read_only_cache_serves(hub, clients, fetch):
    """It was filled by the commit's hash, so it has no record of the branch."""
    succeeds(clients["ours"](COMMIT))
    mount = f'mount --bind -o ro {hub.folder.parent} {hub.folder.parent} && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("needs the right to make a mount namespace")
    succeeds(fetch(prefix=prefix))
    assert not (hub.folder / "refs").exists()


def test_a_server_that_is_down_for_twenty_seconds_is_waited_for(tiny_run, gptsmith, tmp_path):  # noqa: F811
    hubs = [Hub(tiny_run / "latest", tmp_path / name) for name in ("theirs", "ours")]
    for one in hubs:
        one.refusals = [(503,)] * 5
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(python, DOWNLOAD, "main", env=hubs[0].env)
        assert gptsmith("inspect", "owner/model", env=hubs[1].env).stderr.count("Trying again") == 5
        succeeds(theirs.result())
    for one in hubs:
        one.close()


def test_several_download_at_once_where_locks_exclude_nobody(hub, clients, tmp_path):
    (tmp_path / "flock.c").write_text("int flock(int descriptor, int operation) { return 0; }")
    subprocess.run(["cc", "-shared", "-o", tmp_path / "flock.so", tmp_path / "flock.c"], check=True)
    hub.troubles = ["slow"] * 9
    with ThreadPoolExecutor(5) as pool:
        names = ["theirs", *["ours"] * 4]
        results = list(pool.map(lambda name: clients[name](LD_PRELOAD=tmp_path / "flock.so"), names))
    for result in results:
        succeeds(result)
    assert len(hub.ranges()) > 1
    assert hub.blob.read_bytes() == hub.files[WEIGHTS]
    assert not list(hub.blob.parent.glob("*.incomplete"))


def test_a_data_sets_cached_folder_serves_offline(letters, server, tmp_path):  # noqa: F811
    script = """
from huggingface_hub import hf_hub_download
for name in "ab":
    hf_hub_download("owner/corpus", f"sample/10BT/{name}.jsonl", repo_type="dataset", revision="my/branch")
"""
    succeeds(python(script, env=server.env | {"HF_HUB_CACHE": tmp_path / "hub/hub"}))
    address = NAME + "@my%2Fbranch/sample/10BT"
    assert letters(address, HF_HUB_OFFLINE=1) == "ab"
    assert letters(address) == "abc"
    assert any("/tree/my%2Fbranch/sample/10BT?" in path for _, path, _, _ in server.seen)
