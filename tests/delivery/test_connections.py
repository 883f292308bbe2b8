"""Endpoints, headers, TLS and compression; and rotel, an independent receiver."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import requests
import trustme
from support.common import (
    EXAMPLE,
    convert,
    free_port,
    is_listening,
    run,
    running,
    span_ids,
    wait_until,
)
from support.forked import short_waits
from support.receivers import Answer, GrpcReceiver, HttpReceiver

from kapi2otel.delivery.endpoints import resolve
from kapi2otel.delivery.http import HttpExporter

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.mark.skipif(sys.platform != "linux", reason="rotel is installed only on Linux")
@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_rotel_passes_on_what_convert_writes(protocol, compression, http, tmp_path):
    agent = Path(find_spec("rotel").origin).with_name("rotel-agent")
    ports = {"grpc": free_port(), "http/protobuf": free_port()}
    command = [
        *(agent, "start", "--otlp-exporter-endpoint", http.url, "--otlp-exporter-protocol", "http"),
        *("--otlp-grpc-endpoint", f"127.0.0.1:{ports['grpc']}"),
        *("--otlp-http-endpoint", f"127.0.0.1:{ports['http/protobuf']}"),
    ]
    spans, records = convert(tmp_path, EXAMPLE.parent)
    with running(command):
        wait_until(lambda: is_listening(ports[protocol]), "rotel")
        endpoint = f"http://127.0.0.1:{ports[protocol]}"
        run(
            "send",
            EXAMPLE.parent,
            "--endpoint",
            endpoint,
            "--protocol",
            protocol,
            env={f"{OTLP}COMPRESSION": compression},
        )
        wait_until(lambda: (len(http.spans), len(http.records)) == (len(spans), len(records)))
    assert (http.spans, http.records) == (spans, records)


def test_a_flag_beats_a_signals_variable_which_beats_the_general_one(monkeypatch):
    assert resolve("logs").url == "http://localhost:4318/v1/logs"
    monkeypatch.setenv(f"{OTLP}ENDPOINT", "http://127.0.0.1:1/base/")
    monkeypatch.setenv(f"{OTLP}LOGS_ENDPOINT", "http://127.0.0.1:2/exact")
    monkeypatch.setenv(f"{OTLP}TIMEOUT", "2500")
    assert (resolve("traces").url, resolve("traces").timeout) == (
        "http://127.0.0.1:1/base/v1/traces",
        2.5,
    )
    assert resolve("logs").url == "http://127.0.0.1:2/exact"
    assert resolve("logs", base_url="localhost:3").url == "http://localhost:3/v1/logs"


def test_headers_and_the_resource(receiver):
    env = {
        f"{OTLP}ENDPOINT": receiver.url,
        f"{OTLP}PROTOCOL": receiver.protocol,
        f"{OTLP}HEADERS": "a=general,b=general%20too",
        f"{OTLP}LOGS_HEADERS": "b=logs",
        "OTEL_SERVICE_NAME": "named",
        "OTEL_RESOURCE_ATTRIBUTES": "x=1,y=1",
    }
    run("send", EXAMPLE, "--header", "A=flag", "--resource-attribute", "y=2", env=env)
    assert {(call.signal, call.headers["a"], call.headers["b"]) for call in receiver.calls} == {
        ("traces", "flag", "general too"),
        ("logs", "flag", "logs"),
    }
    assert {"service.name": "named", "x": "1", "y": "2"}.items() <= receiver.spans[0][
        "resource"
    ].items()


def test_credentials_do_not_follow_logs_to_another_endpoint(receiver, http):
    flags = [
        "--header",
        "a=secret",
        "--logs-endpoint",
        f"{http.url}/otlp/v1/logs",
        "--logs-header",
        "c=1",
    ]
    run(
        "send",
        EXAMPLE,
        *receiver.flags,
        *flags,
        env={f"{OTLP}HEADERS": "b=secret", f"{OTLP}COMPRESSION": "gzip"},
    )
    (call,) = http.calls
    assert (call.headers[":path"], call.headers["c"], call.headers["content-encoding"]) == (
        "/otlp/v1/logs",
        "1",
        "gzip",
    )
    assert "secret" not in call.headers.values()
    assert receiver.spans and not receiver.records


def test_credentials_are_never_printed(receiver):
    receiver.answer = lambda call: Answer("unauthenticated", f"bad {call.headers['x-key']}")
    flags = [
        "--protocol",
        receiver.protocol,
        "--endpoint",
        receiver.url.replace("//", "//user:hunter2@"),
    ]
    outputs = [
        run("send", EXAMPLE, *flags, "--header", "x-key=Bearer hunter3", code=1),
        run("send", EXAMPLE, *flags, "--header", "Authorization: hunter3", code=2),
        run("send", EXAMPLE, *flags, env={f"{OTLP}HEADERS": "hunter3"}, code=2),
    ]
    assert "not authenticated" in outputs[0].stderr
    assert not any("hunter" in output.stderr for output in outputs)


@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_mutual_tls(kind, tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("client.example.com")
    files = {
        "CERTIFICATE": authority.cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
    env = {OTLP + name: tmp_path / name for name in files}
    with kind((authority.issue_cert("127.0.0.1"), authority)) as receiver:
        assert "TLS" in run("send", EXAMPLE, *receiver.flags, code=1).stderr
        trusting = {f"{OTLP}CERTIFICATE": tmp_path / "CERTIFICATE"}
        assert (
            "TLS"
            in run(
                "send", EXAMPLE, *receiver.flags, env=trusting, code=1, prepare=short_waits
            ).stderr
        )
        plain = [flag.replace("https:", "http:") for flag in receiver.flags]
        assert "TLS" in run("send", EXAMPLE, *plain, code=1, prepare=short_waits).stderr
        assert not receiver.calls
        run("send", EXAMPLE, *receiver.flags, env=env)
    assert span_ids(receiver.spans) == span_ids(convert(tmp_path, EXAMPLE)[0])
    assert (
        "PEM file"
        in run(
            "send", EXAMPLE, *receiver.flags, env={f"{OTLP}CERTIFICATE": tmp_path / "no"}, code=2
        ).stderr
    )


def test_tls_to_a_plain_port(receiver):
    flags = [flag.replace("http:", "https:") for flag in receiver.flags]
    assert "TLS" in run("send", EXAMPLE, *flags, code=1).stderr


def test_the_wrong_protocol_is_named(receiver):
    other = "grpc" if receiver.protocol != "grpc" else "http/protobuf"
    stderr = run("send", EXAMPLE, "--endpoint", receiver.url, "--protocol", other, code=1).stderr
    assert f"--protocol {receiver.protocol}" in stderr


def test_an_unreachable_endpoint_is_named_with_a_remedy(receiver):
    receiver.stop()
    stderr = run("send", EXAMPLE, *receiver.flags, code=1, prepare=short_waits).stderr
    receiver.start()
    assert f"cannot reach {receiver.url}" in stderr and "docker compose" in stderr


def test_netrc_does_not_replace_a_header(http, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password other")
    run(
        "send",
        EXAMPLE,
        *http.flags,
        "--header",
        "Authorization=Bearer x",
        env={"NETRC": tmp_path / "netrc"},
    )
    assert {call.headers["authorization"] for call in http.calls} == {"Bearer x"}


def test_a_password_in_the_address_is_not_printed_as_base64(http):
    http.answer = lambda call: Answer("unauthenticated", f"bad {call.headers['authorization']}")
    stderr = run(
        "send", EXAMPLE, "--endpoint", http.url.replace("//", "//a:hunter2@"), code=1
    ).stderr
    assert http.calls[0].headers["authorization"] == "Basic YTpodW50ZXIy"
    assert "bad Basic ***" in stderr


def test_the_certificate_variable_beats_that_of_requests(tmp_path, monkeypatch):
    """Loopback addresses ignore the environment, so the connection is replaced."""
    ours, theirs, chosen = tmp_path / "ours.pem", tmp_path / "theirs.pem", []
    for name, path in ((f"{OTLP}CERTIFICATE", ours), ("REQUESTS_CA_BUNDLE", theirs)):
        path.touch()
        monkeypatch.setenv(name, str(path))

    def send(adapter, request, verify, **options):
        chosen.append(verify)
        raise requests.Timeout

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    HttpExporter(resolve("traces", base_url="https://otlp.example.test")).attempt(b"")
    assert chosen == [str(ours)]
