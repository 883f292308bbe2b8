"""The rules of docs/architecture.md that a program can check."""

import ast
import re
import sys
import tomllib
from collections import Counter
from importlib.metadata import distribution

import pytest
from support.common import ROOT

SOURCE = ROOT / "src" / "kapi2otel"
MODULES = sorted(SOURCE.rglob("*.py"))
# The order is the one that the manual gives.
ORDER = ["errors", "limits", "files"]
ORDER += re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text())[1:]
ORDER.insert(ORDER.index("filters") + 1, "options")
ORDER += ["api", "__init__", "__main__"]
WITHOUT_IO = ("model", "formats", "dating", "rebuild", "filters", "diagnose")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def package_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def test_no_package_imports_a_later_one():
    upward = [
        f"{path.relative_to(SOURCE)} imports {name}"
        for path in MODULES
        for name in imports_of(path)
        if name.startswith("kapi2otel.")
        and ORDER.index(name.split(".")[1]) > ORDER.index(package_of(path))
    ]
    assert upward == []


@pytest.mark.parametrize("package", WITHOUT_IO)
def test_the_core_does_no_io_and_reads_no_clock(package):
    used = {
        name.split(".")[0] for path in (SOURCE / package).rglob("*.py") for name in imports_of(path)
    }
    assert not used & {"os", "sys", "time", "socket", "sqlite3", "tempfile", "subprocess"}


def test_no_two_public_types_have_one_name():
    text = "".join(path.read_text() for path in MODULES)
    names = Counter(re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert [name for name, number in names.items() if number > 1] == []


def test_every_package_has_tests_of_its_own():
    packages = {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    assert packages <= {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}


def test_every_library_that_is_imported_is_declared():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = [re.match(r"[\w.-]+", line)[0] for line in declared]
    if sys.version_info >= (3, 14):
        names.remove("backports.zstd")
    provided = {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        for name in names
        for file in distribution(name).files
    }
    # This one only gathers the two exporters.
    provided |= {"opentelemetry.exporter.otlp.proto.http", "opentelemetry.exporter.otlp.proto.grpc"}
    ours = {"kapi2otel", "compression", "backports", *sys.stdlib_module_names}
    for name in {name for path in MODULES for name in imports_of(path)}:
        parts = name.split(".")
        owners = {".".join(parts[:end]) for end in range(1, len(parts) + 1)}
        assert parts[0] in ours or owners & provided, name
