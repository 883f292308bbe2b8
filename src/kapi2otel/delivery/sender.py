"""Delivering batches at least once, in order, while the next ones are being made.

One thread sends. Its queue is short, so a slow or absent receiver makes reading wait.
"""

import logging
import math
import queue
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from kapi2otel import limits
from kapi2otel.delivery.endpoints import GRPC, Endpoint, expects_tls
from kapi2otel.delivery.replies import TLS_REMEDY, Outcome, Reply, Transport
from kapi2otel.delivery.set_aside import FailedBatch, SetAside
from kapi2otel.errors import DeliveryError
from kapi2otel.model.counts import SENT, Count, Counts, LeftOut, Notice, Notify, Trouble
from kapi2otel.otlp import protobuf
from kapi2otel.otlp.batches import Batch, OtlpSignal, count_of, halves, size_of
from kapi2otel.otlp.resources import SCOPE, Resources
from kapi2otel.sources.inputs import Stop

# A quarter of the 4 MiB that gRPC servers take by default.
BATCH_BYTES = limits.MIB
DEFAULT_RETRY_SECONDS = 300.0
# An endpoint that has never answered is more likely wrong than down.
_FIRST_CONTACT_SECONDS = {Outcome.UNREACHABLE: 2.0, Outcome.DROPPED: 8.0}
_WARN_AFTER_SECONDS = 3.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 15.0
# Kubernetes allows 30 s between SIGTERM and SIGKILL.
_RETRY_AFTER_STOP_SECONDS = 5.0
_ASK_AGAIN_SECONDS = 600  # whether the endpoint takes logs
_GROW_AFTER = 20  # batches of a size that had to shrink
_STRIKES = 5  # after which an item that was set aside is given up
_NAP_SECONDS = 0.2
_TOO_OLD = re.compile("out of bounds|too old sample|out of order sample")  # as Prometheus says
_TO_TAKE_OLD_POINTS = (
    "Prometheus needs storage.tsdb.out_of_order_time_window and storage.tsdb.retention.time to be "
    "longer than the log is old, such as 10y."
)
_HOW_TO_START = (
    "Start a backend (in the repository: docker compose -f compose/compose.yaml up -d "
    "--wait jaeger) "
    "or name one with --endpoint; `show` and `report` need none."
)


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
        follows: bool,
    ) -> None:
        self._follows = follows
        self.counts: Counts = Counter()
        self._endpoints, self._resources = endpoints, resources
        self._notify, self._stop = notify, stop
        self._retry_for, self._logs_are_optional = retry_for, logs_are_optional
        self._transports = {signal: _connect(endpoint) for signal, endpoint in endpoints.items()}
        self._largest = dict.fromkeys(endpoints, math.inf)
        self._taken_in_a_row: Counter[OtlpSignal] = Counter()
        self._has_answered: set[str] = set()
        self._logs_refused_until = 0.0
        self._has_no_log_store = False
        self._has_taken: set[str] = set()
        self._undelivered: set[OtlpSignal] = set()  # a later run must send some of these again
        self._set_aside = SetAside()
        self._said: dict[str, float] = {}
        self._failure: Exception | None = None
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue(maxsize=3)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, signal: OtlpSignal, batch: Batch) -> None:
        self.raise_if_failed()
        self._tasks.put(partial(self._deliver, signal, batch))

    def may_take_logs(self) -> bool:
        """Ask the endpoint with an empty batch. Call this before anything is submitted."""
        refusals = (Outcome.NO_SUCH_SIGNAL, Outcome.FATAL)
        transport = self._transports.get("logs")
        return transport is not None and transport.attempt(b"").outcome not in refusals

    def when_settled(self, save: Callable[[set[OtlpSignal]], None]) -> None:
        """Once every batch so far has its answer, call `save` with the signals that fell short."""
        self._tasks.put(lambda: save(self._undelivered | self._set_aside.signals()))

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def finish(self) -> None:
        self._tasks.put(self._give_up_on_the_rest)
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
                    self._try_again_if_due()
            except Exception as error:  # raised again in the thread that reads
                self._failure = error

    def _try_again_if_due(self) -> None:
        while self._set_aside.is_full() and not self._stop.is_requested():
            time.sleep(_NAP_SECONDS)
            if self._set_aside.is_due():
                self._try_again()
        if self._set_aside.is_due():
            self._try_again()

    def _try_again(self) -> None:
        """Send what was set aside, in turn, until the endpoint fails twice in a row."""
        failures_in_a_row, made_progress = 0, False
        for _ in range(len(self._set_aside)):
            failed = self._set_aside.take()
            accepted = self.counts[SENT[failed.signal].accepted]
            if count_of(failed.batch) > 1:  # the fault may be in one item, and halving finds it
                for half in halves(failed.batch):
                    self._deliver(failed.signal, half, failed)
            else:
                strikes = failed.strikes + (accepted > failed.accepted_before)
                self._deliver(failed.signal, failed.batch, failed._replace(strikes=strikes))
            if self.counts[SENT[failed.signal].accepted] > accepted:
                failures_in_a_row, made_progress = 0, True
            elif (failures_in_a_row := failures_in_a_row + 1) == 2:
                break
        self._set_aside.pause(made_progress=made_progress)

    def _give_up_on_the_rest(self) -> None:
        self._try_again()
        while self._set_aside:
            failed = self._set_aside.take()
            self._count_undelivered(failed.signal, count_of(failed.batch))

    def _deliver(self, signal: OtlpSignal, batch: Batch, failed: FailedBatch | None = None) -> None:
        """`failed` is the earlier attempt, if the batch or a larger one was set aside."""
        count = count_of(batch)
        if signal == "logs" and time.monotonic() < self._logs_refused_until:
            self._count_refused_logs(count)
            return
        is_divisible = count > 1
        if not (is_divisible and size_of(batch) > self._largest[signal]):
            is_optional = signal == "logs" and self._logs_are_optional
            reply = self._send_optional_logs(batch) if is_optional else self._send(signal, batch)
            if reply.outcome == Outcome.FAILED and self._put_aside(signal, batch, failed):
                address = self._endpoints[signal].shown
                self._say(
                    f"{address} failed on {SENT[signal].noun}s: {reply.reason}. Still trying."
                )
                return
            if reply.outcome != Outcome.TOO_LARGE or not is_divisible:
                self._settle(signal, count, reply)
                self._taken_in_a_row[signal] += 1
                if self._taken_in_a_row[signal] % _GROW_AFTER == 0:
                    self._largest[signal] *= 2
                return
            self._taken_in_a_row[signal] = 0
            # One oversized item must not shrink every later batch to nothing.
            self._largest[signal] = max(size_of(batch) * 0.75, 16 * 1024)
        for half in halves(batch):
            self._deliver(signal, half, failed)

    def _put_aside(self, signal: OtlpSignal, batch: Batch, failed: FailedBatch | None) -> bool:
        """Keep a follower's batch for another try, unless it has had enough of them."""
        failed = failed or FailedBatch(signal, batch, time.monotonic())
        has_time = time.monotonic() - failed.since < (self._retry_for or 0)
        if not (self._follows and has_time and failed.strikes < _STRIKES):
            return False
        accepted = self.counts[SENT[signal].accepted]
        self._set_aside.add(failed._replace(batch=batch, accepted_before=accepted))
        return True

    def _send_optional_logs(self, batch: Batch) -> Reply:
        """Send logs that were not asked for. Trouble that is theirs alone costs no traces."""
        try:
            reply = self._send("logs", batch)
        except DeliveryError as error:
            traces = self._transports["traces"]
            if self._stop.is_requested() or traces.attempt(b"").outcome != Outcome.ACCEPTED:
                raise
            if self._endpoints["logs"].origin not in self._has_answered:  # nothing listens there
                return Reply(Outcome.NO_SUCH_SIGNAL, str(error))
            self._logs_refused_until = time.monotonic() + _ASK_AGAIN_SECONDS
            self._has_no_log_store = False
            return Reply(Outcome.FAILED, str(error))
        if reply.outcome == Outcome.FATAL:
            self._settle("traces", 0, self._send("traces", {}))  # raises, if traces fare alike
            return reply._replace(outcome=Outcome.NO_SUCH_SIGNAL)
        return reply

    def _send(self, signal: OtlpSignal, batch: Batch) -> Reply:
        """Try until the reply is one that must not be retried."""
        endpoint = self._endpoints[signal]
        request = protobuf.encode_request(batch, self._resources.attributes, SCOPE)
        began, backoff, has_warned = time.monotonic(), _FIRST_BACKOFF, False
        while True:
            reply = self._transports[signal].attempt(request)
            reply = reply._replace(reason=endpoint.without_secrets(reply.reason)[:600])
            if reply.outcome == Outcome.ACCEPTED:
                self._has_taken.add(signal)
            elif reply.outcome == Outcome.NO_SUCH_SIGNAL and signal in self._has_taken:
                reply = reply._replace(outcome=Outcome.TRY_AGAIN)  # as from a proxy in a rollout
            if reply.outcome not in (Outcome.UNREACHABLE, Outcome.DROPPED):
                self._has_answered.add(endpoint.origin)
                if reply.outcome != Outcome.TRY_AGAIN:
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
            if not has_warned and elapsed + wait > _WARN_AFTER_SECONDS < patience:
                self._notify(Notice(Trouble.NOTE, f"{problem} Still trying."))
                has_warned = True
            deadline = time.monotonic() + min(wait, patience - elapsed)
            while (left := deadline - time.monotonic()) > 0:
                if self._stop.is_requested(for_seconds=_RETRY_AFTER_STOP_SECONDS):
                    raise DeliveryError(f"stopped before everything was sent: {problem}")
                time.sleep(min(left, _NAP_SECONDS))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _judge(self, endpoint: Endpoint, reply: Reply) -> tuple[str, float]:
        """Describe a passing failure, and say for how many seconds to bear with it."""
        patience = DEFAULT_RETRY_SECONDS if self._retry_for is None else self._retry_for
        if endpoint.origin in self._has_answered:
            remedy = "--retry-for sets how long to wait."
            return f"{endpoint.shown} is not taking data: {reply.reason}. {remedy}", patience
        if reply.outcome == Outcome.UNREACHABLE:
            problem = f"cannot reach {endpoint.shown}: {reply.reason}. {_HOW_TO_START}"
        elif expects_tls(endpoint):
            return f"{endpoint.shown} expects TLS. Write its address with https://.", 0
        else:
            problem = f"{endpoint.shown} drops the connection: {reply.reason}. Is it TLS? "
            problem += TLS_REMEDY
        return problem, _FIRST_CONTACT_SECONDS[
            reply.outcome
        ] if self._retry_for is None else patience

    def _settle(self, signal: OtlpSignal, count: int, reply: Reply) -> None:
        address, items = self._endpoints[signal].shown, f"{SENT[signal].noun}s"
        if reply.outcome == Outcome.FATAL:
            is_beside_traces = signal == "logs" and "traces" in self._endpoints
            remedy = " --signals traces sends the traces alone." if is_beside_traces else ""
            raise DeliveryError(f"cannot send to {address}: {reply.reason}{remedy}")
        if reply.outcome == Outcome.NO_SUCH_SIGNAL and signal == "metrics":
            problem = (
                f"{address} does not take metrics ({reply.reason}). Prometheus takes them with "
                "--web.enable-otlp-receiver, at /api/v1/otlp/v1/metrics: see --metrics-endpoint."
            )
            if len(self._endpoints) == 1:
                raise DeliveryError(problem)
            self._count_undelivered(signal, count)
            self._say(problem)
            return
        if reply.outcome == Outcome.NO_SUCH_SIGNAL:
            if signal == "traces" or "traces" not in self._endpoints:
                raise DeliveryError(
                    f"{address} does not take {signal} ({reply.reason}). Check the address: OTLP "
                    "is usually on port 4318 (HTTP) or 4317 (gRPC), and Loki at /otlp/v1/logs."
                )
            self._logs_refused_until = time.monotonic() + _ASK_AGAIN_SECONDS
            self._has_no_log_store = self._logs_are_optional and "logs" not in self._has_taken
            self._count_refused_logs(count)
            self._say(
                f"{address} does not take logs (Jaeger and Tempo never do), so only traces are "
                "sent. Name a log store with --logs-endpoint, or use --signals traces. "
                f"The reason: {reply.reason.partition('. ')[0]}."
            )
            return
        rejected = min(reply.rejected, count) if reply.outcome == Outcome.ACCEPTED else count
        self.counts[SENT[signal].accepted] += count - rejected
        if reply.outcome == Outcome.FAILED:
            self._count_undelivered(signal, count)
        else:
            self.counts[SENT[signal].rejected] += rejected
        if rejected:
            reason = reply.reason or "it gave no reason"
            if signal == "metrics" and (too_old := _TOO_OLD.search(reason)):
                reason = f"{too_old[0]}. {_TO_TAKE_OLD_POINTS}"
            self._say(f"{address} rejected {items}: {reason}")
        elif reply.reason:
            self._say(f"{address} warns: {reply.reason}")

    def _count_refused_logs(self, count: int) -> None:
        if self._has_no_log_store:
            self.counts[LeftOut.NO_LOG_STORE] += count
            self._undelivered.add("logs")
        else:
            self._count_undelivered("logs", count)

    def _count_undelivered(self, signal: OtlpSignal, count: int) -> None:
        self.counts[SENT[signal].rejected] += count
        self.counts[Count.UNACKNOWLEDGED] += count
        self._undelivered.add(signal)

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
