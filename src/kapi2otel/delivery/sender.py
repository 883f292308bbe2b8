"""Delivering batches at least once, in order, while the next ones are being made.

One thread sends. Its queue is short, so a slow or absent receiver makes reading wait.
"""

import logging
import math
import queue
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from kapi2otel import limits
from kapi2otel.delivery.endpoints import GRPC, Endpoint
from kapi2otel.delivery.replies import TLS_REMEDY, Reply, Transport, Verdict
from kapi2otel.delivery.tls import expects_tls
from kapi2otel.errors import DeliveryError
from kapi2otel.model.counts import Count, Counts, LeftOut, Notice, Notify, Trouble
from kapi2otel.otlp import protobuf
from kapi2otel.otlp.batches import Batch, OtlpSignal, count_of, halves, size_of
from kapi2otel.otlp.resources import SCOPE, Resources
from kapi2otel.sources.stop import Stop

# A quarter of the 4 MiB that gRPC servers take by default.
BATCH_BYTES = limits.MIB
DEFAULT_RETRY_SECONDS = 300.0
# An endpoint that has never answered is more likely wrong than down.
_FIRST_CONTACT_SECONDS = {Verdict.UNREACHABLE: 2.0, Verdict.DROPPED: 8.0}
_WARN_AFTER_SECONDS = 3.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 15.0
# Kubernetes allows 30 s between SIGTERM and SIGKILL.
_RETRY_AFTER_STOP_SECONDS = 5.0
_ASK_AGAIN_SECONDS = 600  # whether the endpoint takes logs
_GROW_AFTER = 20  # batches of a size that had to shrink
_UNPROVEN_LOGS_SECONDS = 20.0
_ITEMS = {"traces": "spans", "logs": "log records"}
_ACCEPTED = {"traces": Count.ACCEPTED_SPANS, "logs": Count.ACCEPTED_LOG_RECORDS}
_REJECTED = {"traces": Count.REJECTED_SPANS, "logs": Count.REJECTED_LOG_RECORDS}
_HOW_TO_START = (
    "Start a backend (in the repository: docker compose -f compose/compose.yaml up -d "
    "--wait jaeger) "
    "or name one with --endpoint; `show` and `report` need none."
)


class _CutShort(DeliveryError):
    """There was patience left, but not for logs that have never been taken."""


class Sender:
    def __init__(
        self,
        endpoints: dict[OtlpSignal, Endpoint],
        resources: Resources,
        notify: Notify,
        stop: Stop,
        *,
        retry_for: float | None,
        logs_are_optional: bool,
        holds_position: bool,
    ) -> None:
        """With `holds_position`, the saved position never passes a batch that the server failed on.

        A follower cannot afford that: by its next start the batch has been rotated away.
        """
        self._holds_position = holds_position
        self.counts: Counts = Counter()
        self._endpoints, self._resources = endpoints, resources
        self._notify, self._stop = notify, stop
        self._retry_for, self._logs_are_optional = retry_for, logs_are_optional
        self._transports = {signal: _connect(endpoint) for signal, endpoint in endpoints.items()}
        self._largest = dict.fromkeys(endpoints, math.inf)
        self._taken_in_a_row: Counter[OtlpSignal] = Counter()
        self._has_answered: set[str] = set()
        self._logs_refused_until = 0.0
        self._has_taken: set[str] = set()
        self._all_acknowledged = True
        self._said: dict[str, float] = {}
        self._failure: Exception | None = None
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue(maxsize=3)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, signal: OtlpSignal, batch: Batch) -> None:
        self.raise_if_failed()
        self._tasks.put(partial(self._deliver, signal, batch))

    def when_acknowledged(self, action: Callable[[], None]) -> None:
        """Call `action` once every batch submitted so far has been acknowledged, if ever."""
        held = "a batch was not acknowledged, so the saved position stays before it."
        self._tasks.put(lambda: action() if self._all_acknowledged else self._say(held))

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def finish(self) -> None:
        self._tasks.put(None)
        self._thread.join()
        for transport in self._transports.values():
            transport.shutdown()
        self.raise_if_failed()

    def _work(self) -> None:
        while task := self._tasks.get():
            try:
                if self._failure is None:
                    task()
            except Exception as error:  # raised again in the thread that reads
                self._failure = error

    def _deliver(self, signal: OtlpSignal, batch: Batch) -> None:
        count = count_of(batch)
        if signal == "logs" and time.monotonic() < self._logs_refused_until:
            self._count_refused_logs(count)
            return
        is_divisible = count > 1
        if not (is_divisible and size_of(batch) > self._largest[signal]):
            is_optional = signal == "logs" and self._logs_are_optional
            reply = self._send_optional_logs(batch) if is_optional else self._send(signal, batch)
            if reply.verdict != Verdict.TOO_LARGE or not is_divisible:
                self._settle(signal, count, reply)
                self._taken_in_a_row[signal] += 1
                if self._taken_in_a_row[signal] % _GROW_AFTER == 0:
                    self._largest[signal] *= 2
                return
            self._taken_in_a_row[signal] = 0
            # One oversized item must not shrink every later batch to nothing.
            self._largest[signal] = max(size_of(batch) * 0.75, 16 * 1024)
        for half in halves(batch):
            self._deliver(signal, half)

    def _send_optional_logs(self, batch: Batch) -> Reply:
        """Logs that no one asked for are given up, if the trouble is theirs alone."""
        while True:
            has_taken = "logs" in self._has_taken
            try:
                reply = self._send("logs", batch, math.inf if has_taken else _UNPROVEN_LOGS_SECONDS)
            except DeliveryError as error:
                if self._stop.is_requested():
                    raise
                reply = Reply(Verdict.FATAL, str(error).partition(". ")[0])
                if self._transports["traces"].attempt(b"").verdict != Verdict.ACCEPTED:
                    if has_taken or not isinstance(error, _CutShort):
                        raise
                    self._settle("traces", 0, self._send("traces", {}))
                    continue  # both were down, and are back
            else:
                if reply.verdict == Verdict.FATAL:
                    self._settle("traces", 0, self._send("traces", {}))  # raises, if it is not
            is_refused = reply.verdict == Verdict.FATAL
            return reply._replace(verdict=Verdict.NO_SUCH_SIGNAL) if is_refused else reply

    def _send(self, signal: OtlpSignal, batch: Batch, at_most: float = math.inf) -> Reply:
        """Try until the reply is one that must not be retried."""
        endpoint = self._endpoints[signal]
        request = protobuf.encode_request(batch, self._resources.attributes, SCOPE)
        began, backoff, has_warned = time.monotonic(), _FIRST_BACKOFF, False
        while True:
            reply = self._transports[signal].attempt(request)
            reply = reply._replace(reason=endpoint.without_secrets(reply.reason)[:600])
            if reply.verdict == Verdict.ACCEPTED:
                self._has_taken.add(signal)
            elif reply.verdict == Verdict.NO_SUCH_SIGNAL and signal in self._has_taken:
                reply = reply._replace(verdict=Verdict.TRY_AGAIN)  # as from a proxy in a rollout
            if reply.verdict not in (Verdict.UNREACHABLE, Verdict.DROPPED):
                self._has_answered.add(endpoint.origin)
                if reply.verdict != Verdict.TRY_AGAIN:
                    return reply
            problem, patience = self._judge(endpoint, reply)
            wait = max(reply.retry_after or 0, backoff * random.uniform(0.5, 1))
            elapsed = time.monotonic() - began
            if signal == "logs" and "traces" in self._endpoints and endpoint.is_own:
                problem += " Traces wait for it; --signals traces sends them alone."
            if elapsed >= patience:
                raise DeliveryError(problem)
            if elapsed + (reply.retry_after or 0) > patience:
                raise DeliveryError(f"{problem} It asks for a pause of {reply.retry_after:.0f} s.")
            if elapsed + wait > at_most:
                raise _CutShort(problem)
            if not has_warned and elapsed + wait > _WARN_AFTER_SECONDS < patience:
                self._notify(Notice(Trouble.NOTE, f"{problem} Still trying."))
                has_warned = True
            deadline = time.monotonic() + min(wait, patience - elapsed)
            while (left := deadline - time.monotonic()) > 0:
                if self._stop.is_requested(for_seconds=_RETRY_AFTER_STOP_SECONDS):
                    raise DeliveryError(f"stopped before everything was sent: {problem}")
                time.sleep(min(left, 0.2))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _judge(self, endpoint: Endpoint, reply: Reply) -> tuple[str, float]:
        """Describe a passing failure, and say for how many seconds to bear with it."""
        patience = DEFAULT_RETRY_SECONDS if self._retry_for is None else self._retry_for
        if endpoint.origin in self._has_answered:
            remedy = "--retry-for sets how long to wait."
            return f"{endpoint.shown} is not taking data: {reply.reason}. {remedy}", patience
        if reply.verdict == Verdict.UNREACHABLE:
            problem = f"cannot reach {endpoint.shown}: {reply.reason}. {_HOW_TO_START}"
        elif expects_tls(endpoint):
            return f"{endpoint.shown} expects TLS. Write its address with https://.", 0
        else:
            problem = f"{endpoint.shown} drops the connection: {reply.reason}. Is it TLS? "
            problem += TLS_REMEDY
        return problem, _FIRST_CONTACT_SECONDS[
            reply.verdict
        ] if self._retry_for is None else patience

    def _settle(self, signal: OtlpSignal, count: int, reply: Reply) -> None:
        address, items = self._endpoints[signal].shown, _ITEMS[signal]
        if reply.verdict == Verdict.FATAL:
            is_beside_traces = signal == "logs" and "traces" in self._endpoints
            remedy = " --signals traces sends the traces alone." if is_beside_traces else ""
            raise DeliveryError(f"cannot send to {address}: {reply.reason}{remedy}")
        if reply.verdict == Verdict.NO_SUCH_SIGNAL:
            if signal == "traces" or "traces" not in self._endpoints:
                raise DeliveryError(
                    f"{address} does not take {signal} ({reply.reason}). Check the address: OTLP "
                    "is usually on port 4318 (HTTP) or 4317 (gRPC), and Loki at /otlp/v1/logs."
                )
            self._logs_refused_until = time.monotonic() + _ASK_AGAIN_SECONDS
            self._count_refused_logs(count)
            self._say(
                f"{address} does not take logs (Jaeger and Tempo never do), so only traces are "
                "sent. Name a log store with --logs-endpoint, or use --signals traces. "
                f"The reason: {reply.reason.partition('. ')[0]}."
            )
            return
        rejected = min(reply.rejected, count) if reply.verdict == Verdict.ACCEPTED else count
        self.counts[_ACCEPTED[signal]] += count - rejected
        self.counts[_REJECTED[signal]] += rejected
        if reply.verdict == Verdict.FAILED:
            self._note_unacknowledged(count)
        if rejected:
            reason = reply.reason or "it gave no reason"
            self._say(f"{address} rejected {items}: {reason}")
        elif reply.reason:
            self._say(f"{address} warns: {reply.reason}")

    def _count_refused_logs(self, count: int) -> None:
        if self._logs_are_optional and "logs" not in self._has_taken:
            self.counts[LeftOut.NO_LOG_STORE] += count
        else:
            self.counts[Count.REJECTED_LOG_RECORDS] += count
            self._note_unacknowledged(count)

    def _note_unacknowledged(self, count: int) -> None:
        self.counts[Count.UNACKNOWLEDGED] += count
        if self._holds_position:
            self._all_acknowledged = False

    def _say(self, text: str) -> None:
        """Say each thing once, and no more than a few things in a minute."""
        recent = sum(time.monotonic() - said < 60 for said in self._said.values())
        if text not in self._said and recent < 10:
            if len(self._said) > 100:
                self._said.clear()
            self._said[text] = time.monotonic()
            self._notify(Notice(Trouble.NOTE, text))


def _connect(endpoint: Endpoint) -> Transport:
    # The exporters read the header variables too, and log one that they cannot, credential and all.
    logging.getLogger("opentelemetry.util.re").disabled = True
    # Each of these is slow to import.
    if endpoint.protocol == GRPC:
        from kapi2otel.delivery.grpc import GrpcExporter

        return GrpcExporter(endpoint)
    from kapi2otel.delivery.http import HttpExporter

    return HttpExporter(endpoint)
