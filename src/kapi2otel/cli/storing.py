"""Reading a command's inputs into the store, for `report` and `requests`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kapi2otel.cli.output import say
from kapi2otel.cli.reading import Reading
from kapi2otel.model.columns import KEYS
from kapi2otel.pipeline.options import View
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.storing import apply_filters, while_reading
from kapi2otel.store.database import Store


def stored(
    reading: Reading, view: View[None], *, writing: Sequence[Path | None], keys: Sequence[str] = ()
) -> Store:
    """Return the store, ready to be asked. Warn of `keys` and --where keys that it cannot show."""
    store, inputs = reading.new_store(), reading.find_inputs(writing=writing)
    if reading.options.redact:
        reading.complete_the_filters(inputs)
    run = Run(inputs, while_reading(reading.options), view, reading.summary, store=store)
    for _ in reading.watched(run):
        pass
    select = apply_filters(store, reading.options, reading.summary)
    reading.options = replace(reading.options, select=select)
    for key in dict.fromkeys([*keys, *select.by_key]):
        needs = KEYS[key].needs
        if needs and not store.value(f"SELECT bool_or({needs.sql}) FROM versioned"):
            say(f"warning: this input cannot show the key {key}, which needs {needs.words}.")
    return store
