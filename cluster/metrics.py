"""The Prometheus metrics of the watcher, the actuator and the launcher.

Each has a label, so that a process exports only the series of the roles that it runs.
"""

from prometheus_client import Counter, Gauge, Histogram

HEALTHY = Gauge("deadreckon_role_healthy", "1 while the role can do its work, or stands by.", ["role"])
HEARTBEATS_SENT = Counter("deadreckon_heartbeats_sent", "Heartbeats that Kafka has acknowledged.", ["role"])

API_REQUESTS = Counter("deadreckon_api_requests", "Requests and watches, by HTTP status or `none`.", ["code"])
API_POOLS_RENEWED = Counter("deadreckon_api_pools_renewed", "Times that all connections were replaced.", ["cause"])

WATCH_ALIVE = Gauge("deadreckon_watch_alive", "1 while the kind is listed and its watch answers.", ["kind"])
WATCH_EVENTS = Counter("deadreckon_watch_events", "Changes received from the API server.", ["kind"])
LISTS = Counter("deadreckon_lists", "Complete lists published.", ["kind"])

COMMANDS_OPEN = Gauge("deadreckon_commands_open", "Commands taken from the feed and not yet done.", ["role"])
COMMANDS_DONE = Counter("deadreckon_commands_done", "Commands applied, given up or passed over.", ["role"])
LEADING = Gauge("deadreckon_leading", "1 if this process gets the commands, 0 if it stands by.", ["role"])

MATCHMAKER_CALLS = Counter(
    "deadreckon_matchmaker_calls", "Calls for matchmakers, by outcome.", ["fleet", "forwarder", "outcome"]
)
MATCHMAKER_CALLS_WAITING = Gauge(
    "deadreckon_matchmaker_calls_waiting", "Calls queued for a matchmaker, or in flight.", ["address"]
)

PROVIDER_CALLS = Counter(
    "deadreckon_provider_calls", "Calls of a provider: ok, refused or failed.", ["provider", "verb", "outcome"]
)
PROVIDER_CALLS_WAITING = Gauge(
    "deadreckon_provider_calls_waiting", "Calls queued for a provider, or in flight.", ["provider", "verb"]
)
PROVIDER_SECONDS = Histogram(
    "deadreckon_provider_call_seconds",
    "How long a call of a provider took.",
    ["provider", "verb"],
    buckets=(0.1, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300),
)

REMOVE_HOOK_CALLS = Counter("deadreckon_remove_hook_calls", "Runs of the remove hook: ok or failed.", ["outcome"])

HOST_VMS = Gauge("deadreckon_host_vms", "This host's VMs whose end is unreported, or that were left behind.", ["phase"])

_GAUGES = (HEALTHY, WATCH_ALIVE, COMMANDS_OPEN, LEADING, MATCHMAKER_CALLS_WAITING, PROVIDER_CALLS_WAITING, HOST_VMS)
_COUNTERS = (
    HEARTBEATS_SENT,
    API_REQUESTS,
    API_POOLS_RENEWED,
    WATCH_EVENTS,
    LISTS,
    COMMANDS_DONE,
    MATCHMAKER_CALLS,
    PROVIDER_CALLS,
    REMOVE_HOOK_CALLS,
)


def role_metric_names() -> set[str]:
    """As a query would spell them."""
    gauges = {family.name for each in _GAUGES for family in each.describe()}
    buckets = {f"{family.name}_bucket" for family in PROVIDER_SECONDS.describe()}
    return gauges | buckets | {f"{family.name}_total" for each in _COUNTERS for family in each.describe()}
