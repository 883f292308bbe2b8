"""One attempt over OTLP/HTTP."""

import os
import queue
import re
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from kapi2otel import limits
from kapi2otel.delivery import replies
from kapi2otel.delivery.endpoints import Endpoint
from kapi2otel.delivery.replies import Outcome, Reply
from kapi2otel.formats import gotext

_CONNECT_SECONDS = 3
_GRACE_SECONDS = 0.2  # so that a failure to connect is told as that
_OWN_HEADERS = ("content-type", "user-agent", "Content-Encoding")
_LONGEST_REPLY = 4 * limits.MIB  # as OTLP recommends
_PROVIDERS = (
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER",
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_TRACES_CREDENTIAL_PROVIDER",
)
_CONNECT_FAILURE = re.compile(r"NewConnectionError|NameResolutionError|ConnectTimeout|ProxyError")


class HttpExporter(OTLPSpanExporter):
    """The OTLP exporter, made to take an encoded batch of any signal and return the reply."""

    def __init__(self, endpoint: Endpoint) -> None:
        # Given no session, the exporter asks the provider for one. Its credentials are for traces.
        has_provider = any(map(os.environ.get, _PROVIDERS)) and not (
            endpoint.signal != "traces" and endpoint.is_own
        )
        super().__init__(
            endpoint=endpoint.url,
            timeout=endpoint.timeout,
            compression=Compression(endpoint.compression),
            session=None if has_provider else requests.Session(),
        )
        self._limit = endpoint.timeout
        self._seconds = (min(_CONNECT_SECONDS, endpoint.timeout), endpoint.timeout)
        transport: Any = self._client._transport
        self._transport = transport
        # The exporter adds the variables for traces, which must not follow logs elsewhere.
        own = {key: value for key, value in self._client._headers.items() if key in _OWN_HEADERS}
        self._headers = own | dict(endpoint.headers)
        session: requests.Session = transport._session
        certificate, key = endpoint.certificate_file, endpoint.key_file
        session.cert = (certificate, key) if certificate and key else certificate
        if endpoint.ca_file:
            # requests prefers REQUESTS_CA_BUNDLE to a session's own file, but not to a request's.
            session.request = partial(session.request, verify=endpoint.ca_file)  # type: ignore[method-assign]
        session.trust_env = not endpoint.is_loopback  # no proxy can reach our loopback
        session.auth = session.auth or (lambda request: request)  # keeps ~/.netrc out
        session.stream = True  # so that an endless reply can be cut off

    def attempt(self, request: bytes) -> Reply:
        """The timeout is for the whole batch, while that of `requests` is for each read."""
        answer: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()

        def post() -> None:
            try:
                answer.put(self._post(request))
            except Exception as error:  # raised again below
                answer.put(error)

        threading.Thread(target=post, daemon=True).start()
        try:
            reply = answer.get(timeout=self._limit + _GRACE_SECONDS)
        except queue.Empty:
            return replies.too_slow(self._limit)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _post(self, request: bytes) -> Reply:
        result = self._transport.request(
            "POST",
            self._endpoint,
            headers=self._headers,
            data=self._client._compress(request),
            timeout=self._seconds,
        )
        if result.error:
            return _read_failure(result.error, self._limit)
        try:
            with result.response as response:
                body = b""
                for chunk in response.iter_content(64 * 1024):
                    if len(body := body + chunk) >= _LONGEST_REPLY:
                        break
                return _read_response(response, body)
        except requests.RequestException as error:
            return _read_failure(error, self._limit)


def _read_failure(error: Exception, limit: float) -> Reply:
    # The exception's own text holds the URL, so only its innermost cause is shown.
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    detail = getattr(cause, "strerror", None) or str(cause)
    if isinstance(error, requests.exceptions.SSLError) or "SSL" in type(cause).__name__:
        if "EOF" not in detail:  # which is only a dropped connection
            return Reply(Outcome.FATAL, f"TLS failed ({detail}). {replies.TLS_REMEDY}")
    if _CONNECT_FAILURE.search(f"{type(error).__name__} {error}"):
        return Reply(Outcome.UNREACHABLE, detail)
    if type(cause).__name__ == "BadStatusLine" and detail.startswith("\0"):  # an HTTP/2 frame
        return Reply(
            Outcome.FATAL, "it speaks gRPC. Add --protocol grpc, or use its HTTP port (4318)."
        )
    if isinstance(error, requests.Timeout):
        return replies.too_slow(limit)
    return Reply(Outcome.DROPPED, f"the connection was lost ({detail[:100]})")


def _read_response(response: requests.Response, body: bytes) -> Reply:
    code, content_type = response.status_code, response.headers.get("Content-Type", "")
    if 200 <= code < 300:
        return _read_success(body, content_type) or Reply(
            Outcome.FATAL,
            f"it answered HTTP {code} with {content_type or 'something'} instead of OTLP, perhaps "
            "a login page or a UI. Check the address and the credentials.",
        )
    if 300 <= code < 400:
        target = response.headers.get("Location", "").partition("?")[0].rpartition("@")[2]
        return Reply(
            Outcome.FATAL,
            f"it answered HTTP {code}, a redirect to {target}, which is not followed. "
            "Give the final address, or the credentials that it wants.",
        )
    reason = f"HTTP {code} {_explanation(body, content_type) or response.reason}"
    if code in (429, 502, 503, 504):
        return Reply(Outcome.TRY_AGAIN, reason, retry_after=_retry_after(response))
    if code == 401:
        return replies.unauthenticated(reason)
    if code in (403, 407):
        return replies.forbidden(reason)
    if code in (404, 405, 501):
        return Reply(Outcome.NO_SUCH_SIGNAL, reason)
    says_so = replies.SAYS_TOO_LARGE if code == 400 else replies.PASSES_ON_TOO_LARGE
    if code == 413 or says_so.search(reason):
        return Reply(Outcome.TOO_LARGE, reason)
    if code == 400 and re.search("HTTPS (?:server|port)", body.decode(errors="replace")):
        return Reply(Outcome.FATAL, f"it expects TLS. {replies.TLS_REMEDY}")
    return Reply(Outcome.INVALID if code == 400 else Outcome.FAILED, reason)


def _read_success(body: bytes, content_type: str) -> Reply | None:
    if "html" in content_type or body.lstrip().startswith(b"<"):
        return None
    if body.strip().lower() in (b"ok", b'"ok"', b"success"):  # as some vendors answer
        return Reply(Outcome.ACCEPTED)
    if "json" not in content_type or not body:
        return replies.read_success(body)
    answer = gotext.json_value(body.decode(errors="replace"))
    if not isinstance(answer, dict) or answer.get("error"):
        return None
    partial = answer.get("partialSuccess")
    if not isinstance(partial, dict):
        return Reply(Outcome.ACCEPTED)
    keys = "rejectedSpans", "rejectedLogRecords", "rejectedDataPoints"
    rejected = str(next(filter(None, map(partial.get, keys)), 0))
    message = str(partial.get("errorMessage") or "")
    return Reply(Outcome.ACCEPTED, message, int(rejected) if rejected.isdecimal() else 0)


def _explanation(body: bytes, content_type: str) -> str:
    with suppress(DecodeError):  # whatever the type says: Loki's is octet-stream
        if body[:1] in (b"\x08", b"\x12") and (message := Status.FromString(body).message):
            return str(message)
    return "" if "html" in content_type else body.decode(errors="replace").strip()


def _retry_after(response: requests.Response) -> float | None:
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
