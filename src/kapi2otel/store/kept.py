"""A store that outlives its command: `--store`. It is a cache, so any doubt fills it again."""

import hashlib
import os
import secrets
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import duckdb
import msgspec

import kapi2otel
from kapi2otel.errors import Error
from kapi2otel.files import naming_failures
from kapi2otel.options import Options
from kapi2otel.sources.discovery import list_files
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

_MANIFEST = "kapi2otel_manifest"
_MAGIC = slice(8, 12), b"DUCK"


class FirstReading(msgspec.Struct):
    """What the run that filled a store counted and said, for later runs to repeat."""

    counts: dict[str, int]
    notices: dict[str, int]
    warnings: list[str]
    first: int | None
    last: int | None
    assumed_years: set[int]
    zone_was_assumed: bool
    passed_over: list[str]


def is_part_of(store: Path, path: str) -> bool:
    """Tell whether a file is the store, or one that is being filled. It may lie among the logs."""
    file, target = Path(path).resolve(), store.resolve()
    return file == target or file.parent.name.startswith(f".{target.name}.")


def fingerprint(store: Path, arguments: list[str], options: Options, redaction: object) -> str:
    """Cover all that decides the rows, without opening a log."""
    inputs = [each for each in list_files(arguments) if not is_part_of(store, each[0])]
    program = sorted(Path(kapi2otel.__file__).parent.rglob("*.py"))
    facts = (
        [(path, folder, _state_of(path)) for path, folder in inputs],
        [(status.st_size, status.st_mtime_ns) for status in map(os.stat, program)],
        (duckdb.__version__, options.year, str(options.timezone)),
        (options.slow_after, options.id_salt, redaction),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _state_of(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:  # the reading will say so
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def opened(path: Path, wanted: str, cleanup: ExitStack) -> tuple[Store, FirstReading] | None:
    """Return the store if it has this fingerprint. Raise Error for a file that is no store."""
    with naming_failures(path):
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return None
        sealed = int(path.stat().st_mtime)
    with ExitStack() as stack:
        try:
            if not _is_a_database(path):
                raise Error("no database")
            store = stack.enter_context(Store(path, read_only=True))
            ((found, sealed_at, reading),) = store.all(f"FROM {_MANIFEST}")
        except (Error, duckdb.Error, ValueError):
            raise Error(
                f"{path} is not a store of kapi2otel's, or is damaged, so it is left as it is. "
                "Name another file for --store, or delete this one."
            ) from None
        if (found, sealed_at) != (wanted, sealed):  # or something has written to it since
            return None
        cleanup.push(stack.pop_all())
    return store, msgspec.json.decode(reading, type=FirstReading)


def _is_a_database(path: Path) -> bool:
    place, magic = _MAGIC
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(place.stop)[place] == magic


def being_filled(path: Path, cleanup: ExitStack) -> Path:
    """Return a file beside the store, in a folder that only its owner can enter."""
    target = path.resolve()
    folder = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    with naming_failures(path):
        folder.mkdir(0o700)
    return folder / "store.tmp"


def keep(store: Store, file: Path, path: Path, found: str, reading: FirstReading) -> None:
    """Give a store that is complete its name. One that takes it later does this one no harm."""
    sealed_at, text = int(time.time()), msgspec.json.encode(reading).decode()
    store.run(f"CREATE TABLE {_MANIFEST} AS SELECT {literal(found)}, {sealed_at}, {literal(text)}")
    store.seal()
    with naming_failures(path):
        file.chmod(0o600)
        os.utime(file, (sealed_at, sealed_at))
        file.replace(path.resolve())
