import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from support import long_day
from support.receivers import GrpcReceiver, HttpReceiver

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No setting of the developer's may redirect a test, or change its output."""
    for name in list(os.environ):
        if name.startswith("OTEL_") or name in ("FORCE_COLOR", "COLUMNS"):
            monkeypatch.delenv(name)


@pytest.fixture
def http():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def receiver(request):
    with request.param() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """A generated stretch with chronic noise, an upgrade and a webhook's outage."""
    folder = tmp_path_factory.mktemp("day")
    long_day.Day(seed=2, hours=2, rate=3, story="webhook").write(folder)
    return folder
