import re
import subprocess
import sys

import pytest
from support.common import CAPTURES, ROOT, capture, read
from support.reference import PAGES, refreshed

from kapi2otel.cli import COMMANDS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_output_is_current_and_links_lead_somewhere(page):
    assert page.read_text() == refreshed(page), "run `make docs`"
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_every_command_and_attribute_is_documented():
    commands, spans = ((ROOT / "docs" / name).read_text() for name in ("commands.md", "spans.md"))
    assert all(f"Usage: kapi2otel {name} " in commands for name in COMMANDS)
    results = [read(capture(name), capture(name, "audit.log")) for name in CAPTURES]
    keys = {key for result in results for span in result.spans() for key in span.attributes}
    ours = {re.sub(r"time\.\w+_ms", "time.CAUSE_ms", key) for key in keys if "." in key}
    assert {key for key in ours if f"`{key}`" not in spans} == set()


def test_the_python_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    output = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], cwd=ROOT)
    assert b'"name": "Get configmaps"' in output
