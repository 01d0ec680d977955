"""What each process counts for itself. What is read from the store is in `bot.web.gauges`."""

from prometheus_client import Counter, Gauge, Histogram

HEALTHY = Gauge("dukou_healthy", "1 while the store answers and no worker has stalled")
WEBHOOKS = Counter("dukou_webhooks", "Webhooks received", ["forge", "outcome"])
TASKS = Counter("dukou_tasks", "Passes over a PR, polls and other tasks", ["forge", "task", "outcome"])
MERGES = Counter("dukou_merges", "PRs merged, by the bot or by hand", ["forge", "by"])
ESCAPES = Counter("dukou_escapes", "Commits that the safety net found to have broken tests", ["forge", "through"])
EVENT_TO_VERDICT = Histogram(
    "dukou_event_to_verdict_seconds",
    "From the news of a change on the forge to the PR's verdict",
    ["forge"],
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800),
)
QUEUE_WAIT = Histogram(
    "dukou_merge_queue_wait_seconds",
    "From joining a merge queue to the merge",
    ["forge"],
    buckets=(1, 10, 60, 300, 900, 1800, 3600, 7200, 14400, 43200),
)
