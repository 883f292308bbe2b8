"""What `--store` gains on a second question, and what it costs on the first."""

import statistics

from large_inputs import generate
from measuring import KAPI2OTEL, measure, row

QUESTIONS = {
    "`report`": (["report", "--json"], 3),
    "`requests --by`": (["requests", "--by", "verb,resource"], 5),
    "`requests --where`": (["requests", "--where", "status=5xx"], 5),
}


def report_kept_store(folder, mb, rounds):
    """These are whole commands, with their start-up, as the user waits for them."""
    log, store = generate("audit", mb, folder), folder / "kept.store"
    gains, costs = {name: [] for name in QUESTIONS}, []
    for _ in range(rounds):
        store.unlink(missing_ok=True)
        for name, (words, _) in QUESTIONS.items():
            command = [*KAPI2OTEL, *words, "--jobs", "1", log]
            plain = measure(command).cpu
            if not store.exists():
                costs.append(measure([*command, "--store", store]).cpu / plain)
            gains[name].append(plain / measure([*command, "--store", store]).cpu)
    for name, (_, target) in QUESTIONS.items():
        gain = statistics.median(gains[name])
        row(
            f"A second {name}, {mb:.0f} MB of audit log",
            f"{target}x",
            f"{gain:.1f}x",
            gain >= target,
        )
    cost = statistics.median(costs)
    row("The cost of the run that fills the store", "1.4", f"{cost:.2f}", cost <= 1.4)
    share = store.stat().st_size / log.stat().st_size
    row("The store's size, against the log's", "", f"{share:.0%}", None)
