"""Entries and parts, made without the pipeline."""

from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.places import File, Source
from support.common import at


def framer(notices=None):
    made = Framer(Source("test"), (notices if notices is not None else []).append)
    made.start_file(File("test", 0), Layout())
    return made


def frame(*chunks, layout=None):
    made = framer()
    for rows in read_rows(chunks, layout or Layout()):
        made.feed(rows)
    return made.flush()


def dated(text, not_after="2024-12-31", year=None, zone=None):
    entries = frame(text)
    Calendar(Opening(at(not_after)), year, zone).date(entries)
    return entries
