"""The row "Are schedules, streams and Python keeping up?"."""

from .widgets import POOL, POOL_NAME, graph, of, rate, total

PANELS = [
    graph(
        "ScheduledJobs",
        "Failing means that the last run failed. `kubectl get sjob -o wide` explains the rest.",
        "short",
        {"{{state}}": total(of("scheduled_jobs"), "state")},
        stacked=True,
    ),
    graph(
        "Stream lag",
        "For how long the stream that is furthest behind has had work waiting. `system.streams` has each.",
        "s",
        {POOL_NAME: f"max by ({POOL}) ({of('stream_lag_seconds')})"},
    ),
    graph(
        "Stream rows",
        "Late rows came after their window had closed, and are in no output. More lateness would keep them.",
        "rowsps",
        {"written": rate("stream_written_rows_total"), "late": rate("stream_late_rows_total")},
    ),
    graph(
        "Python calls",
        "Calls to the Python of jobs. RunnerLost is tried again elsewhere; other failures end the job.",
        "ops",
        {"{{outcome}}": rate("python_calls_total", "outcome")},
        stacked=True,
    ),
]
