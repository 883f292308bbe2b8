"""Writes the parts of the docs that come from the program itself: `make docs`."""

import inspect
import re
import shlex

from kapi2otel.diagnose import thresholds
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.model.units import MINUTE, SECOND
from support.common import ROOT, run

# The output of the command in such a comment fills the code block that follows it.
GENERATED = re.compile(
    r"(<!-- kapi2otel (.*?)(?: \| head -(\d+))? -->\n```text\n).*?(?=```\n)", re.DOTALL
)
# The rows of the table after such a comment are replaced.
TABLE = re.compile(r"(<!-- table of (\w+) -->\n.*\n.*\n)(?:\|.*\n)*")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def rows_of_kinds():
    return [(f"`{each.kind}`", each.rule) for each in DETECTORS.values()]


def rows_of_thresholds():
    lines = re.findall(r"^([A-Z_]+) = .*  # (.*)\.$", inspect.getsource(thresholds), re.MULTILINE)
    return [
        (name.lower().replace("_", " "), spelt(getattr(thresholds, name)), reason)
        for name, reason in lines
    ]


def spelt(value):
    if value < 1:
        return f"{value:.0%}"
    if value < SECOND:
        return str(value)
    return f"{value // SECOND} s" if value % MINUTE else f"{value // MINUTE} min"


def with_output(match):
    lines = run(*shlex.split(match[2]), cwd=ROOT, env={"COLUMNS": 80}).stdout.rstrip().split("\n")
    return match[1] + "".join(f"{line.rstrip()}\n" for line in lines[: int(match[3] or 999)])


def with_rows(match):
    rows = {"kinds": rows_of_kinds, "thresholds": rows_of_thresholds}[match[2]]()
    return match[1] + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def refreshed(page):
    return TABLE.sub(with_rows, GENERATED.sub(with_output, page.read_text()))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page))
