"""One real server on loopback, used through the official client."""

import base64
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
from fastapi.testclient import TestClient
from helpers import COMMAND

from sifivits import Voice
from sifivits.audio.decoding import decode
from sifivits.cli import main
from sifivits.server import streaming
from sifivits.server.app import build_app, voice_names

LONG = "ma so ti lu. " * 300


@pytest.fixture(scope="module")
def voice(lively):
    return Voice.load(lively)


@pytest.fixture
def client(voice):
    return TestClient(build_app({"mine": voice}), "http://localhost:8000")


def test_the_official_client_fairness_and_sigterm(lively, voice, tmp_path):
    environment = os.environ | {"SIFIVITS_API_KEY": "secret"}
    command = [*COMMAND, "serve", str(lively), "--port", "0", "--skip-unknown"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            http = openai.DefaultHttpxClient(trust_env=False)
            client = openai.OpenAI(base_url=url, api_key="secret", http_client=http, max_retries=0)
            use_server(client, voice, tmp_path)
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="wrong").models.list()
            with stream(client, LONG[:260], extra_body={"seed": 1}) as reply:
                server.send_signal(signal.SIGTERM)
                expected = voice.say(LONG[:260], seed=1).seconds
                assert len(reply.read()) / 48000 == pytest.approx(expected, abs=0.01)
            assert server.communicate(timeout=30)[1] == ""  # so no text was logged
        finally:
            server.kill()


def stream(client, text, **options):
    create = client.audio.speech.with_streaming_response.create
    return create(model="any", voice="alloy", input=text, response_format="pcm", **options)


def use_server(client, voice, folder):
    def samples(seed):
        with stream(client, "ma so [[ ☃", extra_body={"seed": seed, "speaker": "low"}) as reply:
            return np.frombuffer(reply.read(), "<i2") / 32768

    with stream(client, LONG, speed=0.25), ThreadPoolExecutor(4) as pool:
        for seed, served in enumerate(pool.map(samples, range(4))):
            expected = voice.say("ma so [[ ☃", seed=seed, speaker="low", sample_rate=24000)
            np.testing.assert_allclose(served, expected.audio, atol=1e-3)
        health = str(client.base_url).replace("v1/", "health")
        assert httpx.get(health, trust_env=False).json()["requests"] >= 1
    time.sleep(1)
    assert httpx.get(health, trust_env=False).json()["requests"] == 0
    seconds = voice.say("ma. so", speaker="low", seed=0, speed=0.5).seconds
    with stream(client, "ma. so дом", extra_body={"seed": 0, "speaker": "low"}, speed=0.5) as reply:
        assert len(reply.read()) / 48000 == pytest.approx(seconds, abs=0.15)
    for form in (openai.omit, "opus", "aac", "flac", "wav"):
        options = {"response_format": form, "speed": 0.5, "extra_body": {"seed": 0}}
        reply = client.audio.speech.create(model="tts-1", voice="low", input="ma. so", **options)
        reply.write_to_file(folder / "reply")
        channels, rate = decode(folder / "reply", 60)
        assert len(channels) / rate == pytest.approx(seconds, abs=0.15)
        assert form or reply.response.headers["content-type"] == "audio/mpeg"


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"voice": "../logs/G_2.pth"}, 400, "Use one of mine, high, low."),
        ({"input": "a" * 4097}, 400, "input: String should have at most 4096"),
        ({"input": "a" * 70000}, 413, "over 65536 bytes"),
        ({"input": "ma so. ti дом"}, 400, "the word 'дом'"),
        ({"input": 'ma. <voice name="bo">so</voice>'}, 400, "'bo'"),
        ({"speed": 5}, 400, "speed: "),
        ({"pitch": 99}, 400, "pitch"),
        ({"instructions": "Whisper."}, 400, "do not follow instructions"),
    ],
)
def test_mistakes_get_openais_error_shape(client, fields, status, message):
    reply = client.post("/v1/audio/speech", json={"model": "x", "input": "ma"} | fields)
    assert (reply.status_code, reply.json()["error"]["type"]) == (status, "invalid_request_error")
    assert message in reply.json()["error"]["message"]


def test_lists_events_and_guards(client, monkeypatch, capsys):
    assert client.get("/v1/models").json()["data"][0]["id"] == "mine"
    assert client.get("/v1/audio/voices").json()["voices"][0]["speakers"] == ["high", "low"]
    body = {"input": "ma. so", "voice": {"id": "mine"}, "seed": 0}
    events = client.post("/v1/audio/speech", json=body | {"stream_format": "sse"}).text
    *deltas, done = (
        json.loads(event.removeprefix("data: ")) for event in events.split("\n\n")[:-1]
    )
    audio = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert audio == client.post("/v1/audio/speech", json=body).content
    assert done["type"] == "speech.audio.done"

    assert client.post("/v1/audio/speech", content=json.dumps(body)).status_code == 415
    assert client.get("/v1/models", headers={"host": "example.org"}).status_code == 403
    monkeypatch.setattr(streaming, "MAX_REQUESTS", 0)
    assert client.post("/v1/audio/speech", json=body).status_code == 503
    monkeypatch.delenv("SIFIVITS_API_KEY", raising=False)
    assert main(["serve", "missing.onnx", "--host", "0.0.0.0"]) == 2
    assert "needs an API key" in capsys.readouterr().err


def test_checkpoints_of_one_step_are_named_by_their_runs():
    paths = map(Path, ["logs/a/G_9.pth", "logs/b/G_9.pth", "logs/b/G_8.pth"])
    assert list(voice_names(list(paths))) == ["a/G_9", "b/G_9", "G_8"]
