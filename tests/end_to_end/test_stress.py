"""Ordinary inputs that are large, private or oddly laid out."""

import pytest
from support import stress_checks

CHECKS = stress_checks.CHECKS


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_it_behaves_rightly(check, tmp_path):
    assert check(tmp_path)
