"""Downloads, against a stand-in for the hub on this machine."""

import hashlib
import io
import os
import threading
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import numpy as np
import pytest
from huggingface_hub import close_session, constants
from rich.console import Console
from safetensors.torch import save_file
from support.checkpoints import checkpoint
from support.encoders import FRAMES, assert_close, encode, with_weights
from support.inception import tiny_inception

from surg.errors import SurgError
from surg.extract.decode import Frames, Probe
from surg.extract.encoders import (
    find_encoder,
    list_backbones,
    load_text,
    load_vision,
    machine_choices,
    running,
)
from surg.extract.encoders.records import RECORDS
from surg.extract.hub import INCEPTION
from surg.extract.scan import load_scanner

FIRST, SECOND = "a" * 40, "b" * 40
VIVIT = "google/vivit-b-16x2-kinetics400"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        owner, model, _, revision, name = self.path.strip("/").split("/", 4)
        commits = self.server.models.get(f"{owner}/{model}")
        commit = commits and (revision if revision in commits else list(commits)[-1])
        headers, body = {}, b""
        if f"{owner}/{model}" in self.server.gated:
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
        server.gated = [RECORDS["dinov3"].encoder.source.id]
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


@pytest.mark.parametrize("name", RECORDS)
def test_what_is_downloaded_ahead_is_enough_offline(hub, monkeypatch, name):
    encoder = find_encoder(name)
    published = checkpoint({"resnet50-v1": "resnet50", "clip-rn50": "clip"}.get(name, name))
    hub.models, hub.gated = {encoder.source.id: {encoder.source.revision or FIRST: published}}, []
    assert list_backbones([name]).problems == []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    machine = machine_choices(encoder)
    # A network this small takes a GPU's way, through torch. A converted copy reads no other file.
    if encoder.kind != "text":
        assert load_vision(encoder, "cpu", machine).batch_size
    if encoder.kind == "text" or encoder.has_text:
        assert len(load_text(encoder, "cpu", machine)(["Tidy."])) == 1


def test_the_scan_needs_no_more_than_is_downloaded_on_any_device(hub, tmp_path, monkeypatch):
    (published := tmp_path / "published").mkdir()
    (published / "config.json").write_text('{"architecture": "inception_v3"}')
    save_file(tiny_inception().state_dict(), published / "model.safetensors")
    hub.models[INCEPTION.id] = {INCEPTION.revision: published}
    assert list_backbones(["inception"]).problems == []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    narrow, runner = deepcopy(tiny_inception()), running.VisionRunner
    monkeypatch.setattr("timm.create_model", lambda *_, **__: narrow)
    monkeypatch.setattr(running, "VisionRunner", lambda e, n, _, p: runner(e, n, "cpu", p))
    frames = Frames(FRAMES[:2], np.arange(2), np.arange(2) / 25)
    on_gpu, on_cpu = (
        load_scanner(True, {"precision": "float32"}, device)
        .scan([frames], Probe(224, 224, 0, 25, 2), lambda _: None)
        .distance
        for device in ("cuda", "cpu")
    )
    assert on_gpu[1] > 0 and on_gpu == pytest.approx(on_cpu, abs=1e-4)


class Socks(StreamRequestHandler):
    """A SOCKS 5 proxy that leads to the stand-in hub alone."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.rfile.read(10)  # "connect", to an IPv4 address
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.server.used = True
        Hub(self.request, self.client_address, self.server.hub)


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_is_used_and_a_misspelt_one_is_named(hub, monkeypatch, request, scheme):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.hub, proxy.used = hub, False
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        close_session()  # the client reads the variables when it is made
        request.addfinalizer(close_session)
        problems = list_backbones(["vivit"]).problems
        proxy.shutdown()
    assert proxy.used == (scheme == "socks5")
    assert ["socks://" in str(problem) for problem in problems] == [True] * (not proxy.used)


def test_an_impossible_name_and_a_broken_transfer_get_a_remedy(hub, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    with pytest.raises(SurgError, match="neither a local path nor a model"):
        machine_choices(find_encoder("dinov2", "weights/run--2"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", broken)
    with pytest.raises(SurgError, match=r"could not be downloaded \(Data processing"):
        machine_choices(find_encoder("vivit"))
