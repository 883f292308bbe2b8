"""Counts and percentiles by group, in memory that does not grow with the number of requests."""

# Each bucket is half a percent wider than the one before, and stands for its longest request.
_BUCKETS_PER_E = 200


def by_group(rows: str, keys: list[str]) -> str:
    """Return a query of the keys, and of requests, failed, throttled, p50, p99, max and total.

    `rows` has the keys, a `status`, and a `latency` that is null for a stream. A percentile is the
    least latency that so many of the requests do not pass.
    """
    group = ", ".join(f'"{key}"' for key in keys)
    return f"""
        SELECT {group}, sum(n)::BIGINT AS requests, sum(failed)::BIGINT AS failed,
            sum(throttled)::BIGINT AS throttled,
            min(longest) FILTER (reached * 100 >= 50 * timed_in_all) AS p50,
            min(longest) FILTER (reached * 100 >= 99 * timed_in_all) AS p99,
            max(longest) AS max, sum(total) AS total, sum(refused)::BIGINT AS refused,
            make_timestamp(min(first) // 1000) AS first, make_timestamp(max(last) // 1000) AS last
        FROM (
            SELECT *, sum(timed) OVER (PARTITION BY {group} ORDER BY bucket) AS reached,
                sum(timed) OVER (PARTITION BY {group}) AS timed_in_all
            FROM (
                SELECT {group}, floor(ln(latency + 1) * {_BUCKETS_PER_E}) AS bucket, count(*) AS n,
                    count(latency) AS timed, max(latency) AS longest, sum(latency) AS total,
                    count(*) FILTER (status >= 500) AS failed,
                    count(*) FILTER (status = 429) AS throttled,
                    count(*) FILTER (status BETWEEN 400 AND 499 AND status <> 429) AS refused,
                    min(start) AS first, max(start) AS last
                FROM ({rows}) GROUP BY {group}, bucket
            )
        ) GROUP BY {group}
    """
