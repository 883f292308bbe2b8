"""Where each signal goes. A flag beats a per-signal variable, which beats the general one."""

import base64
import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from kapi2otel.errors import Error
from kapi2otel.otlp.batches import OtlpSignal

HTTP, GRPC = "http/protobuf", "grpc"
_PREFIX = "OTEL_EXPORTER_OTLP_"
_HEADER_NAMES = {
    HTTP: re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII),
    GRPC: re.compile(r"[\w.-]+(?<!-bin)", re.ASCII),
}
_HEADER_VALUE = re.compile(r"[ -~]*")


class SettingError(Error):
    """A flag or a variable cannot be used as it is."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    signal: OtlpSignal
    protocol: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    compression: str
    ca_file: str | None
    certificate_file: str | None
    key_file: str | None
    is_own: bool  # this signal was given an address of its own

    @property
    def origin(self) -> str:
        url = urlsplit(self.url)
        if url.scheme == "unix":
            return self.url
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"

    @property
    def shown(self) -> str:
        """The address, less the parts that can hold a credential."""
        return self.url if self.url == self.origin else self.origin + urlsplit(self.url).path

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.url)

    def without_secrets(self, text: str) -> str:
        """A server may quote a credential back."""
        url = urlsplit(self.url)
        secrets = [word for value in self.headers.values() for word in value.split()]
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
        secrets += [url.password or "", unquote(url.password or ""), url.query]
        secrets += [base64.b64encode(login.encode()).decode().rstrip("=")]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= 4 and secret.lower() not in ("bearer", "basic"):
                text = text.replace(secret, "***")
        return text


def resolve(
    signal: OtlpSignal,
    *,
    base_url: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    own_url: str | None = None,
    own_headers: Mapping[str, str] | None = None,
) -> Endpoint:
    """`own_url` is a full OTLP/HTTP URL for this signal, to which no general header goes."""

    def own(name: str) -> str | None:
        return os.environ.get(f"{_PREFIX}{signal.upper()}_{name}") or None

    def variable(name: str) -> str | None:
        return own(name) or os.environ.get(_PREFIX + name) or None

    protocol = HTTP if own_url else (protocol or variable("PROTOCOL") or HTTP).strip().lower()
    if protocol not in (HTTP, GRPC):
        raise SettingError(f"the protocol {protocol!r} is not supported. Use {HTTP} or {GRPC}.")
    full_url = own_url or (None if base_url else own("ENDPOINT"))
    default = "http://localhost:4317" if protocol == GRPC else "http://localhost:4318"
    insecure = (variable("INSECURE") or "").lower() == "true"
    url = _with_scheme(full_url or base_url or variable("ENDPOINT") or default, protocol, insecure)
    if protocol == HTTP and not full_url:
        parts = urlsplit(url)
        base = re.sub(r"/v1/(?:traces|logs|metrics)$", "", parts.path.rstrip("/"))
        url = parts._replace(path=f"{base}/v1/{signal}").geturl()

    is_elsewhere = signal != "traces" and full_url is not None
    all_headers = _parse_headers(own("HEADERS") if own_url else variable("HEADERS"))
    for given in ({} if is_elsewhere else headers or {}, own_headers or {}):
        all_headers |= {name.lower(): value.strip() for name, value in given.items()}
    parts = urlsplit(url)
    if protocol == HTTP and (parts.username or parts.password):
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        all_headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    for name, value in all_headers.items():
        if not _HEADER_NAMES[protocol].fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise SettingError("a header is not valid. Write it as NAME=VALUE, in printable ASCII.")

    compression = (variable("COMPRESSION") or "none").strip().lower()
    if compression not in ("none", "gzip"):
        raise SettingError(f"{_PREFIX}COMPRESSION is {compression!r}. Use gzip or none.")
    timeout = variable("TIMEOUT") or "10000"
    if not timeout.isdecimal():
        raise SettingError(f"{_PREFIX}TIMEOUT is {timeout!r}. Give milliseconds, such as 10000.")
    files = {name: variable(name) for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")}
    for name, path in files.items():
        if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            # The value is not shown: people paste the key itself there.
            raise SettingError(f"{_PREFIX}{name} must be the path of a readable PEM file.")
    return Endpoint(
        signal=signal,
        protocol=protocol,
        url=url,
        headers=all_headers,
        timeout=int(timeout) / 1000 or 24 * 3600,  # zero means no limit
        compression=compression,
        ca_file=files["CERTIFICATE"],
        certificate_file=files["CLIENT_CERTIFICATE"],
        key_file=files["CLIENT_KEY"],
        is_own=full_url is not None,
    )


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _with_scheme(url: str, protocol: str, insecure: bool) -> str:
    if protocol == GRPC:  # it has targets of its own
        if url.startswith("unix:/"):
            return url
        url = re.sub(r"^dns:(?:///)?(?!\d+$)", "", url)
    if "://" not in url:
        is_plain = _is_loopback(f"//{url}") or (insecure and protocol == GRPC)
        url = f"{'http' if is_plain else 'https'}://{url}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SettingError("the endpoint is not a valid URL. Write it as http://localhost:4318.")
    return url


def _parse_headers(text: str | None) -> dict[str, str]:
    # The SDK's parser logs a header that it cannot read, credential and all, and goes on without.
    pairs = [pair.partition("=") for pair in (text or "").split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise SettingError(f"{_PREFIX}HEADERS is not valid. Write it as NAME=VALUE,NAME=VALUE.")
    return {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}


def expects_tls(endpoint: Endpoint) -> bool:
    """Tell whether an endpoint that was given as http:// answers a TLS handshake."""
    url = urlsplit(endpoint.url)
    if url.scheme != "http":
        return False
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts no one, so the handshake fails early
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        with socket.create_connection((url.hostname, url.port or 80), timeout=1) as connection:
            context.wrap_socket(connection, server_hostname=url.hostname).close()
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True
