"""Downloads, against a stand-in for the hub on this machine."""

import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants
from rich.console import Console
from support.checkpoints import checkpoint
from support.encoders import FRAMES, assert_close, encode, with_weights

from surg.errors import SurgError
from surg.extract.encoders import (
    find_encoder,
    list_backbones,
    load_vision,
    machine_choices,
)

FIRST, SECOND = "a" * 40, "b" * 40
VIVIT = "google/vivit-b-16x2-kinetics400"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        owner, model, _, revision, name = self.path.strip("/").split("/", 4)
        commits = self.server.models.get(f"{owner}/{model}")
        commit = commits and (revision if revision in commits else list(commits)[-1])
        headers, body = {}, b""
        if "dinov3" in model:
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif not commits:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif not Path(commits[commit], name).exists():
            status, headers = 404, self.server.absent
        else:
            status, body = 200, Path(commits[commit], name).read_bytes()
            headers = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": commit}
        self.send_response(status)
        for item in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*item)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.models = {VIVIT: {FIRST: checkpoint("vivit")}}
        server.agents, server.absent = [], {"X-Error-Code": "EntryNotFound"}
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("absent", [{"X-Error-Code": "EntryNotFound"}, {}], ids=["hub", "mirror"])
def test_a_default_published_only_as_pickled_tensors_downloads_once(hub, absent):
    hub.absent = absent
    encoder = find_encoder("vivit")
    machine = machine_choices(encoder)
    assert machine == {"precision": "float32", "revision": FIRST}
    features = load_vision(encoder, "cpu", machine)(FRAMES[None])[0]
    assert_close(features, encode(with_weights("vivit", checkpoint("vivit"))), 1e-6)
    assert hub.agents
    assert not [agent for agent in hub.agents if "torch" in agent or "agent/" in agent]
    hub.agents.clear()
    load_vision(encoder, "cpu", machine_choices(encoder))
    assert hub.agents == []


def test_another_machine_gets_the_commit_that_the_features_began_with(hub):
    hub.models["lab/clip"] = {FIRST: checkpoint("clip"), SECOND: checkpoint("dinov2")}
    machine = {"precision": "float32", "revision": FIRST}
    expected = encode(with_weights("clip", checkpoint("clip")))
    assert_close(load_vision(find_encoder("clip", "lab/clip"), "cpu", machine)(FRAMES), expected)
    assert_close(encode(find_encoder("clip", f"lab/clip@{FIRST}")), expected)


def test_gated_unknown_and_unreachable_models_each_get_their_remedy(hub, monkeypatch):
    with pytest.raises(SurgError, match=r"is gated\. Accept its licence.*hf auth login"):
        encode(find_encoder("dinov3"))
    with pytest.raises(SurgError, match="neither a local path nor a model"):
        encode(find_encoder("dinov2", "weights/misspelt"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SurgError, match=r"could not be downloaded.*surg backbones --download"):
        encode(find_encoder("vivit"))


def test_the_list_downloads_ahead_and_goes_on_after_a_failure(hub):
    assert not any(row.downloaded for row in list_backbones().rows)
    assert hub.agents == []
    listed = list_backbones(["dinov3", "vivit"])
    assert [row["name"] for row in listed.to_json() if row["downloaded"]] == ["vivit"]
    assert ["gated" in str(problem) for problem in listed.problems] == [True]
    assert len(list_backbones(["all"]).problems) == len(listed.rows) - 1
    Console(file=(page := io.StringIO()), width=80).print(listed)
    for word in ("inception", "gpt2", "surgical-ssl", "CC BY-NC 4.0", "1,304 MB"):
        assert word in page.getvalue()
    with pytest.raises(SurgError, match="Did you mean 'inception'"):
        list_backbones(["inceptionv3"])


def test_an_impossible_name_and_a_broken_transfer_get_a_remedy(hub, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    with pytest.raises(SurgError, match="neither a local path nor a model"):
        machine_choices(find_encoder("dinov2", "weights/run--2"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", broken)
    with pytest.raises(SurgError, match=r"could not be downloaded \(Data processing"):
        machine_choices(find_encoder("vivit"))
