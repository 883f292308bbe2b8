"""Placing a block's steps and nested traces in time. docs/spans.md explains the rules.

Two things always hold afterwards: no node has a negative length, and each lies inside its parent.
"""

from dataclasses import dataclass
from typing import Literal

from kapi2otel.model.facts import Block, Item
from kapi2otel.model.units import DAY, HOUR, MS, NEVER, SECOND
from kapi2otel.rebuild import vocabulary
from kapi2otel.rebuild.vocabulary import GUARANTEED_UPDATE, VALIDATING_WEBHOOK, Meaning

# Clocks and durations are each truncated to a millisecond.
SLACK = 2 * MS
_CLOCK_CHANGES = (0, -HOUR, HOUR, -HOUR // 2, HOUR // 2)


@dataclass(slots=True)
class Node:
    kind: Literal["block", "nested", "step"]
    name: str
    logged_name: str
    fields: dict[str, str]
    meaning: Meaning
    start: int
    end: int
    logged_duration: int
    children: list["Node"]
    exact: bool = True


def place(block: Block, start: int) -> Node:
    """Return the tree of a block that began at `start`."""
    name, name_fields = vocabulary.plain_name(block.name)
    fields = name_fields | block.fields if name_fields else block.fields
    meaning = vocabulary.trace_meaning(name, fields)
    root = Node(
        "block", name, block.name, fields, meaning, start, start + block.total, block.total, []
    )
    if block.items:
        up_to_1_24 = "verb" not in fields and ("url" in fields or "audit-id" not in fields)
        _Placer(block, root, up_to_1_24).add_children(root, block.items)
        _end_children(root)
    return root


class _Placer:
    """Turns printed clocks into instants. A nested trace at first ends with its last item."""

    def __init__(self, block: Block, root: Node, up_to_1_24: bool) -> None:
        self._block = block
        self._root = root
        self._up_to_1_24 = up_to_1_24
        self._lost_seconds = "audit-id" not in block.fields and _seconds_are_zero(block.items)

    def add_children(self, parent: Node, items: list[Item]) -> None:
        reached = parent.start
        for item in items:
            name, fields = vocabulary.plain_name(item.name)
            fields = fields | item.fields if fields else item.fields
            is_step = item.items is None
            clock = self._instant(item, reached + item.duration if is_step else reached)
            if clock < parent.start:
                clock = parent.start
            if item.items is None:
                meaning = vocabulary.step_meaning(name, parent.name, self._up_to_1_24)
                start = max(parent.start, clock - item.duration) if item.duration > 0 else clock
                node = Node(
                    "step", name, item.name, fields, meaning, start, clock, item.duration, []
                )
                reached = clock
            else:
                meaning = vocabulary.trace_meaning(name, fields)
                node = Node(
                    "nested", name, item.name, fields, meaning, clock, clock, item.duration, []
                )
                self.add_children(node, item.items)
            parent.children.append(node)
            if node.end > parent.end:
                parent.end = node.end

    def _instant(self, item: Item, earliest: int) -> int:
        block, start = self._block, self._root.start
        if block.has_offsets:
            return start + min(item.clock, block.total)
        elapsed = (item.clock - block.wall_start) % DAY
        if self._lost_seconds or elapsed > block.total + SLACK or block.total >= DAY:
            elapsed = self._repair(elapsed, earliest - start)
        return start + (elapsed if elapsed < block.total else block.total)

    def _repair(self, elapsed: int, earliest: int) -> int:
        """Find the reading of a clock that falls inside the block, and not before `earliest`."""
        total = self._block.total
        days = max(0, earliest) // DAY * DAY
        seconds = range(0, 60 * SECOND, SECOND) if self._lost_seconds else (0,)
        for change in _CLOCK_CHANGES:
            readings = [(elapsed + change + second) % DAY for second in seconds]
            readings += [reading + days + more for reading in readings for more in (0, DAY)]
            if inside := [reading for reading in readings if reading <= total + SLACK]:
                return min((r for r in inside if r >= earliest - SLACK), default=max(inside))
        # The clock was adjusted while the request ran; the durations still hold.
        return max(0, earliest)


def _seconds_are_zero(items: list[Item]) -> bool:
    """Tell whether the clocks may be those of 1.19 to 1.21, which print the seconds as 00."""
    return all(
        item.clock // SECOND % 60 == 0 and _seconds_are_zero(item.items or []) for item in items
    )


def _end_children(parent: Node) -> None:
    siblings = parent.children
    for index, node in enumerate(siblings):
        if node.kind != "nested":
            continue
        if not (node.children and node.children[-1].meaning.closes == "last"):
            # Real traces have a few dozen siblings; looking no further keeps this linear.
            end = parent.end
            for later in siblings[index + 1 : index + 65]:
                if node.end - SLACK <= (bound := _bound(node, later)) < end:
                    end = max(bound, node.end)
            node.exact = bool(node.children) and end - node.end <= SLACK
            node.end = end
        _end_children(node)


def _bound(node: Node, later: Node) -> int:
    """Return a time by which `node` must have ended, given a sibling that was printed after it."""
    side_by_side = node.name == VALIDATING_WEBHOOK
    if later.kind == "nested":
        if side_by_side and later.name == VALIDATING_WEBHOOK:
            return NEVER
        if node.name == GUARANTEED_UPDATE and later.meaning.role != "response":
            return NEVER  # admission runs inside the update
        return later.start
    # A step's duration runs from the end of the item before it, printed or not. That item may have
    # run inside or beside this one, and then only the step's end is a bound.
    if node.name == GUARANTEED_UPDATE:
        if later.meaning.closes == "response":
            return later.start
        return later.end if later.meaning.closes == "storage" else NEVER
    if side_by_side:
        return later.start if later.meaning.closes == "response" else later.end
    return later.start if later.start > node.end + SLACK or node.children else later.end
