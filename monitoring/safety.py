"""The row "Is my data safe?"."""

from .widgets import POOL, POOL_NAME, WORKER, WORKER_NAME, Panel, figure, graph, of, rate, total

TABLE, TABLE_NAME = "pool_namespace, table", "{{pool_namespace}}/{{table}}"
UNAVAILABLE, UNDER = of("table_unavailable_partitions"), of("table_under_replicated_partitions")
DESIRED, SERVING = of("pool_desired_workers"), of("pool_serving_workers")
BACKED_UP = of("backup_last_success_timestamp_seconds")
VOLUME_USED = f"1 - {of('volume_free_bytes')} / {of('volume_size_bytes')}"

PANELS: list[Panel] = [
    figure(
        "Unavailable partitions",
        "No answering worker holds these, so queries that need them fail.",
        "short",
        total(UNAVAILABLE),
        {0: "green", 1: "red"},
    ),
    figure(
        "Under-replicated partitions",
        "These have too few replicas, and are being rebuilt. A silent worker's replicas count until "
        "the pool's repairAfterSeconds have passed.",
        "short",
        total(UNDER),
        {0: "green", 1: "orange"},
    ),
    figure(
        "Workers down",
        "Workers that the pools should have, and that do not serve.",
        "short",
        total(f"clamp_min({DESIRED} - {SERVING}, 0)"),
        {0: "green", 1: "orange"},
    ),
    figure(
        "Damaged files",
        "Files that running workers have set aside for a bad checksum. Each is fetched again from a peer.",
        "short",
        total(of("checksum_failures_total")),
        {0: "green", 1: "orange"},
    ),
    figure(
        "Fullest volume",
        "A volume takes no new rows once it is nearly full.",
        "percentunit",
        f"max({VOLUME_USED})",
        {0: "green", 0.85: "orange", 0.95: "red"},
    ),
    figure(
        "Certificates expire in",
        "The operator renews each when a third of its life is left.",
        "s",
        f"min({of('certificate_expiry_timestamp_seconds')}) - time()",
        {-1e9: "red", 0: "green"},
    ),
    graph(
        "Partitions at risk",
        "Which tables lack replicas.",
        "short",
        {
            f"{TABLE_NAME} unavailable": total(UNAVAILABLE, TABLE),
            f"{TABLE_NAME} under-replicated": total(UNDER, TABLE),
        },
    ),
    graph(
        "Repair backlog",
        "What each worker should hold and has yet to fetch, after a loss or a change of the pool's size.",
        "bytes",
        {WORKER_NAME: total(of("repair_pending_bytes"), WORKER)},
    ),
    graph(
        "Repair speed",
        "A backlog with no speed means that no good copy answers, or that the disk is full.",
        "Bps",
        {WORKER_NAME: rate("repair_fetched_bytes_total", WORKER)},
    ),
    graph(
        "Workers",
        "`kubectl describe dpool` says why one does not serve.",
        "short",
        {f"{POOL_NAME} serving": total(SERVING, POOL), f"{POOL_NAME} wanted": total(DESIRED, POOL)},
    ),
    graph("Rows", "Committed rows in each table.", "short", {TABLE_NAME: total(of("table_rows"), TABLE)}),
    graph(
        "Table size",
        "One copy of each table, on disk.",
        "bytes",
        {TABLE_NAME: total(of("table_bytes"), TABLE)},
    ),
    graph(
        "History of each table",
        "One copy of the removed rows that time travel and RESTORE TABLE need.",
        "bytes",
        {TABLE_NAME: total(of("table_history_bytes"), TABLE)},
    ),
    graph(
        "History on the volumes",
        "All replicas. A full volume gives up unnamed history, but never what a named snapshot keeps.",
        "bytes",
        {"{{kind}}": total(of("history_bytes"), "kind")},
        stacked=True,
    ),
    graph(
        "Age of the last backup",
        "A restore loses the writes of this much time. A Backup with no good backup yet has no line.",
        "s",
        {"{{pool_namespace}}/{{backup}}": f"time() - max by (pool_namespace, backup) ({BACKED_UP} > 0)"},
    ),
]
