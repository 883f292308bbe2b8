"""Writes the parts of the docs that are the program's own output: `make docs`."""

import re
import shlex

from support.common import ROOT, run

# The output of the command in such a comment fills the code block that follows it.
GENERATED = re.compile(
    r"(<!-- kapi2otel (.*?)(?: \| head -(\d+))? -->\n```text\n).*?(?=```\n)", re.DOTALL
)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def refreshed(page):
    def fill(match):
        lines = (
            run(*shlex.split(match[2]), cwd=ROOT, env={"COLUMNS": 80}).stdout.rstrip().split("\n")
        )
        return match[1] + "".join(f"{line.rstrip()}\n" for line in lines[: int(match[3] or 999)])

    return GENERATED.sub(fill, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page))
