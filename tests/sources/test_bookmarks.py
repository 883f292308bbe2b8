from kapi2otel.sources.bookmarks import Bookmarks, State
from kapi2otel.sources.inputs import Input

CONTENT = b"0123456789" * 50


def file(content=CONTENT, name="a.log"):
    return Input(name, len(content), 0, lambda: iter([content]))


def read_through(bookmarks, found, position=100):
    progress = bookmarks.start(found)
    list(progress.watch(found.read()))
    progress.reached, progress.has_ended = position, True
    return progress


def checkpoints_of(found, unfinished=()):
    bookmarks = Bookmarks(State([], []))
    read_through(bookmarks, found)
    return bookmarks.snapshot([(found.file, position) for position in unfinished])


def test_a_file_is_known_by_its_content_under_any_name():
    later = Bookmarks(State(checkpoints_of(file()), []))
    assert later.covers(file(name="b.log"))
    assert not later.covers(file(CONTENT + b"more"))
    assert not later.covers(file(CONTENT[:-1] + b"x"))


def test_a_file_that_grew_resumes_and_one_that_changed_does_not():
    checkpoints = checkpoints_of(file())
    assert Bookmarks(State(checkpoints, [])).start(file(CONTENT + b"more")).sent == 100
    assert Bookmarks(State(checkpoints, [])).start(file(CONTENT[:-1] + b"x")).earlier is None


def test_the_position_stays_before_what_is_unfinished():
    (checkpoint,) = checkpoints_of(file(), unfinished=[70, 40])
    assert (checkpoint.sent, checkpoint.whole) == (40, False)


def test_what_went_out_joined_to_an_unsent_entry_is_read_again():
    bookmarks, found = Bookmarks(State([], [])), file()
    read_through(bookmarks, found)
    bookmarks.note_join([(found.file, 10), (found.file, 60)])
    (checkpoint,) = bookmarks.snapshot([(found.file, 50)])
    assert (checkpoint.context, checkpoint.sent) == (10, 50)
