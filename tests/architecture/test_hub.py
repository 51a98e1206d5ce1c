"""Downloads through the real Hub client, from a mirror on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

SERVED, INDEXED = "a" * 40, "b" * 40
REPOSITORIES = {
    "acme/tiny": {"config.json": b"{}", "tokenizer.json": b"[]", "modeling.py": b"pass"},
    "acme/gguf": {"tiny.gguf": b"GGUF"},
    "acme/partial": {"config.json": b"{}", "tokenizer.json": b"[]"},
}
LISTED_BUT_NOT_HELD = f"/acme/partial/resolve/{SERVED}/tokenizer.json"
PIN = """
import sys
from inferlab.architecture.hub import pin_model
pinned = pin_model(sys.argv[1], "tokenizer")
print(pinned.revision, *sorted(file.name for file in pinned.folder().iterdir()))
"""


def routes():
    """The index names a commit for `main` that the mirror does not hold."""
    found = {}
    for name, files in REPOSITORIES.items():
        tree = [
            {"type": "file", "path": path, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            for path, body in files.items()
        ]
        found[f"/api/models/{name}/tree/{SERVED}"] = json.dumps(tree).encode()
        for revision, commit in (("main", INDEXED), (SERVED, SERVED)):
            found[f"/api/models/{name}/revision/{revision}"] = json.dumps(
                {"id": name, "sha": commit}
            ).encode()
            found |= {f"/{name}/resolve/{revision}/{path}": body for path, body in files.items()}
    del found[LISTED_BUT_NOT_HELD]
    return found


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = routes().get(urlsplit(self.path).path)
        self.send_response(404 if body is None else 200)
        if body is None:
            known = any(name in self.path for name in REPOSITORIES)
            self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            body = b""
        self.send_header("X-Repo-Commit", SERVED)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def pin(model, mirror, home):
    # The client reads its endpoint once, on import.
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HOME": str(home)}
    return subprocess.run(
        [sys.executable, "-c", PIN, model], env=env, capture_output=True, text=True, check=False
    )


def test_a_model_is_pinned_to_the_commit_that_is_served_and_then_needs_no_network(mirror, tmp_path):
    first = pin("acme/tiny", mirror, tmp_path)
    assert first.stdout.split() == [SERVED, "config.json", "tokenizer.json"], first.stderr
    mirror.requests.clear()
    assert pin("acme/tiny", mirror, tmp_path).stdout == first.stdout
    assert not mirror.requests


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("acme/gguf", "has no config.json"),
        ("acme/typo", "cannot be found"),
        ("acme/partial", "cannot be found"),
    ],
)
@pytest.mark.slow
def test_a_model_that_cannot_be_used_is_refused_with_the_cause(mirror, tmp_path, model, cause):
    assert f"InputError: Model {model} {cause}" in pin(model, mirror, tmp_path).stderr
