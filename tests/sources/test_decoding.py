import pytest

from kapi2otel.sources.decoding import decode

TEXT = "I0304 took 12µs\n" * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_character_may_be_cut_between_chunks(encoding):
    content = TEXT.encode(encoding)
    for cut in range(4, len(content)):
        assert "".join(decode([content[:cut], content[cut:]])) == TEXT


@pytest.mark.parametrize("zeros", [4, 4097])
def test_the_hole_that_a_copytruncate_leaves_is_no_encoding(zeros):
    assert "".join(decode([bytes(zeros) + TEXT.encode()])) == TEXT
