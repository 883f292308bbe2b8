from hypothesis import given
from hypothesis import strategies as st
from support.common import MS, SECOND

from kapi2otel import limits
from kapi2otel.model.places import File, Origin, Source
from kapi2otel.rebuild.joins import LONG_WAIT, SHORT_WAIT, Joiner
from kapi2otel.rebuild.parts import Part, Role

URL = "/api/v1/namespaces/a/pods/b"
NAMES = {Role.HANDLER: "Update", Role.INNER: "GuaranteedUpdate etcd3", Role.ALONE: "Other"}


def part(role, audit_id="a", start=0, length=600 * MS, **flags):
    origin = Origin(start + length, Source(), File("", 0), 0)
    subject = "/pods/a/b" if role is Role.INNER else URL
    name = NAMES.get(role, "PUT")
    return Part(role, name, audit_id, subject, "", start, start + length, origin, b"", **flags)


def joined(*parts):
    joiner = Joiner()
    joiner.add_all(list(parts))
    joiner.flush()
    return [each.parts() for each in joiner.take_finished()]


def test_one_audit_id_gathers_all_four_kinds_of_part():
    inner, handler, access, audit = map(part, (Role.INNER, Role.HANDLER, Role.ACCESS, Role.AUDIT))
    assert joined(inner, audit, handler, access) == [[handler, inner, access, audit]]


def test_time_moves_only_when_told_to():
    joiner, handler, inner = Joiner(), part(Role.HANDLER), part(Role.INNER, "b")
    joiner.add_all([handler, inner])
    assert (joiner.take_finished(), joiner.horizon()) == ([], handler.end)
    joiner.advance(handler.end + SHORT_WAIT)
    assert [each.main for each in joiner.take_finished()] == [handler]
    joiner.advance(handler.end + LONG_WAIT)
    assert [each.main for each in joiner.take_finished()] == [inner]


def test_past_the_limit_the_oldest_goes_out(monkeypatch):
    monkeypatch.setattr(limits, "PENDING_JOINS", 3)
    joiner, parts = Joiner(), [part(Role.HANDLER, str(number)) for number in range(5)]
    joiner.add_all(parts)
    assert [each.main for each in joiner.take_finished()] == parts[:2]


@given(
    st.lists(
        st.builds(
            part,
            st.sampled_from([Role.HANDLER, Role.INNER, Role.ALONE, Role.ACCESS, Role.AUDIT]),
            st.sampled_from(["", "a", "b"]),
            st.sampled_from([0, MS, 300 * MS, 2 * SECOND, 70 * SECOND]),
            st.sampled_from([590 * MS, 600 * MS, 2 * SECOND]),
            failed=st.booleans(),
        ),
        max_size=12,
    )
)
def test_every_part_leaves_exactly_once(parts):
    left = [each for together in joined(*parts) for each in together]
    assert sorted(map(id, left)) == sorted(map(id, parts))
