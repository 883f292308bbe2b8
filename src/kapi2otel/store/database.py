"""The DuckDB database: loading rows into it, and asking it.

It lives in a private folder, which is removed when it is closed, unless kept.py keeps its file. It
never uses the network.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, count, starmap
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import duckdb
import msgspec

from kapi2otel import limits
from kapi2otel.errors import Error
from kapi2otel.model.requests import Request
from kapi2otel.sources.scratch import using_scratch
from kapi2otel.store import schema
from kapi2otel.store.schema import literal
from kapi2otel.store.tables import Rows, encoded

Row = TypeVar("Row")
_FETCHED_AT_ONCE = 5_000
_FOR_EACH_CONNECTION = "USE store; SET enable_progress_bar = false"
_OUT_OF_ROOM = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)


@contextmanager
def _naming_failures() -> Iterator[None]:
    with using_scratch():
        try:
            yield
        except duckdb.OutOfMemoryException as error:
            if "max_temp_directory_size" in str(error):  # it could not move rows to the disk
                raise OSError("no space is left") from None
            raise MemoryError from None
        except _OUT_OF_ROOM as error:
            if "orrupt" in str(error):
                raise Error("the store is damaged. Delete it, and run this again.") from None
            raise OSError(str(error).partition("\n")[0].rpartition('": ')[2]) from None
        except (duckdb.InterruptException, RuntimeError) as error:
            if "interrupt" in str(error).lower():
                raise KeyboardInterrupt from None
            raise


class Store:
    is_complete: bool  # every row is in, and it may be asked

    def __init__(self, file: Path | None = None, *, read_only: bool = False) -> None:
        self._file, self.is_complete = file, read_only

    def __enter__(self) -> "Store":
        with ExitStack() as stack, _naming_failures():
            self._folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="kapi2otel-"))
            )
            self._database = stack.enter_context(_connect(self._folder))
            self._attach(self._file or self._folder / "store.db")
            # Rows are loaded beside the reading, and DuckDB needs no lock of Python's for that.
            self._loader = stack.enter_context(ThreadPoolExecutor(1))
            self._loading: Future[None] | None = None
            self._serials = count()
            self._unloaded = {table: self._new_file() for table in schema.TABLES}
            self._sizes: Counter[str] = Counter()
            self._loaded: Counter[str] = Counter()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _attach(self, file: Path) -> None:
        # A file is compressed, and so is smaller and quicker than rows that spill as they are. A
        # row group is compressed whole, so it must fit in memory though each row has a long error.
        options = "ROW_GROUP_SIZE 16384, RECOVERY_MODE no_wal_writes"
        mode = "READ_ONLY" if self.is_complete else options
        self._database.execute(f"ATTACH {literal(str(file))} AS store (TYPE duckdb, {mode})")
        self._database.execute(_FOR_EACH_CONNECTION)

    def seal(self) -> None:
        """Write the file whole, and from then on only read it, as other processes then can."""
        assert self._file and self.is_complete
        self.run("CHECKPOINT store; USE memory; DETACH store")
        with _naming_failures():
            self._attach(self._file)

    def add(self, rows: Rows) -> None:
        for table, text in zip(schema.TABLES, rows, strict=True):
            if text:
                with _naming_failures(), self._unloaded[table].open("ab") as file:
                    file.write(text)
                self._sizes[table] += len(text)
                if self._sizes[table] >= limits.UNLOADED_ROWS_BYTES:
                    self._begin_loading(table)

    def flush(self) -> None:
        """Load every row that was added. Call this once, before any query."""
        for table in schema.TABLES:
            self._begin_loading(table)
        self._await_loading()
        self.is_complete = True

    def add_table(self, name: str, row_type: type[msgspec.Struct], rows: Iterable[Any]) -> None:
        """Add a table that lasts only as long as this command does."""
        path = self._new_file()
        with _naming_failures():
            path.write_bytes(encoded(rows))
        self.run(f"CREATE TEMP TABLE {name} AS {schema.select_from_json(row_type, str(path), 0)}")
        path.unlink()

    def run(self, statements: str) -> None:
        with _naming_failures():
            self._database.execute(statements)

    def batches(self, query: str) -> Iterator[list[tuple[Any, ...]]]:
        """Yield a result in parts, so that it may have any size. Ask nothing else meanwhile."""
        with _naming_failures():
            cursor = self._database.execute(query)
            yield from iter(partial(cursor.fetchmany, _FETCHED_AT_ONCE), [])

    def each(self, query: str) -> Iterator[tuple[Any, ...]]:
        return chain.from_iterable(self.batches(query))

    def all(self, query: str) -> list[tuple[Any, ...]]:
        with _naming_failures():
            return self._database.execute(query).fetchall()

    def typed(self, row_type: Callable[..., Row], query: str) -> list[Row]:
        return list(starmap(row_type, self.all(query)))

    def value(self, query: str) -> Any:
        return self.all(query)[0][0]

    def requests(self, ids: list[int]) -> Iterator[tuple[int, Request]]:
        """Yield these requests in the same order, each with its id."""
        names = [each.name for each in schema.fields_of(Request)]
        columns = ", ".join(f'"{name}"' for name in names)
        for first in range(0, len(ids), _FETCHED_AT_ONCE):
            some = ids[first : first + _FETCHED_AT_ONCE]
            rows = self.all(f"SELECT id, {columns} FROM all_requests WHERE id IN {literal(some)}")
            found = {id_: dict(zip(names, values, strict=True)) for id_, *values in rows}
            yield from ((id_, msgspec.convert(_present(found[id_]), Request)) for id_ in some)

    def write_parquet(self, query: str, target: BinaryIO) -> None:
        path = self._folder / "result.parquet"
        self.run(f"COPY ({query}) TO {literal(str(path))} (FORMAT parquet, ROW_GROUP_SIZE 10240)")
        with path.open("rb") as file:
            shutil.copyfileobj(file, target)

    def _new_file(self) -> Path:
        path = self._folder / f"{next(self._serials)}.jsonl"
        path.touch()
        return path

    def _begin_loading(self, table: str) -> None:
        self._await_loading()
        with _naming_failures():
            path, self._unloaded[table] = self._unloaded[table], self._new_file()
        self._sizes[table] = 0
        self._loading = self._loader.submit(self._load, table, schema.TABLES[table], path)

    def _await_loading(self) -> None:
        if self._loading:
            self._loading.result()

    def _load(self, table: str, row_type: type[msgspec.Struct], path: Path) -> None:
        rows = schema.select_from_json(row_type, str(path), self._loaded[table])
        into = f"INSERT INTO {table}" if table in self._loaded else f"CREATE TABLE {table} AS"
        with _naming_failures(), _cursor(self._database) as cursor:
            self._loaded[table] += cursor.execute(f"{into} {rows}").fetchall()[0][0]
            path.unlink()


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out what is null, so that it takes its default."""
    return {
        name: _present(value) if name == "match" else value
        for name, value in fields.items()
        if value is not None
    }


def _connect(folder: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "memory_limit": f"{store_memory()}B",
            "threads": 1,  # each would take memory of its own
            "temp_directory": str(folder / "spilled"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
        }
    )
    return database.execute("PRAGMA disable_checkpoint_on_shutdown")


def _cursor(database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    return database.cursor().execute(_FOR_EACH_CONNECTION)


def store_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Leave half of what there is to Python and the workers."""
    return min([limits.STORE_MEMORY, *(size // 2 for size in _ceilings(cgroup) if size > 0)])


def _ceilings(cgroup: Path) -> Iterator[int]:
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield int((cgroup / file).read_text())
    if sys.platform != "win32":
        yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
