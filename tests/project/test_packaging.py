import subprocess
import sys
import zipfile

from support.common import EXAMPLE, ROOT, run

import kapi2otel


def test_a_wheel_holds_the_grammar_and_the_templates(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    zipfile.ZipFile(wheel).extractall(site)
    assert (site / "kapi2otel/grammar/trace.lark").read_text() == (
        ROOT / "grammar/trace.lark"
    ).read_text()
    result = run(
        "report", EXAMPLE, "--html", "-", env={"PYTHONPATH": site, "PYTHONVERBOSE": 1}, cwd=tmp_path
    )
    assert str(site / "kapi2otel/formats/grammar.py") in result.stderr and "<svg" in result.stdout


def test_the_public_api():
    assert sorted(kapi2otel.__all__) == [
        *("BlockError", "Error", "InputError", "LogRecord", "Span", "Trace"),
        *("parse_block", "read_log", "read_report", "read_requests", "to_readable_spans"),
    ]
    assert all(callable(getattr(kapi2otel, name)) for name in kapi2otel.__all__)
