"""The row "Why is this job slow or waiting?"."""

from .widgets import WORKER, WORKER_NAME, graph, of, quantile, rate, total

HITS, MISSES = rate("cache_hits_total", WORKER), rate("cache_misses_total", WORKER)

PANELS = [
    graph(
        "Jobs now",
        "Jobs, queries and loads that have not ended. A query is Queued at its user's maxRunningQueries.",
        "short",
        {"{{kind}} {{phase}}": total(of("jobs", 'phase=~"Pending|Queued|Running"'), "kind, phase")},
        stacked=True,
    ),
    graph(
        "Why Jobs wait",
        "By the reason that `kubectl get djob` shows. Queued means that the pool runs its maxRunningJobs.",
        "short",
        {"{{reason}}": total(of("jobs_waiting"), "reason")},
        stacked=True,
    ),
    graph(
        "Time to start",
        "From a Job's creation to its start, and the age of the oldest Job that still waits.",
        "s",
        {
            "95th percentile": quantile(0.95, "job_admission_seconds"),
            "oldest waiting": f"max({of('job_longest_wait_seconds')})",
        },
    ),
    graph(
        "Jobs ended",
        "`kubectl get djob -o wide` has the cause of each failed Job.",
        "ops",
        {"{{kind}} {{phase}}": rate("jobs_ended_total", "kind, phase")},
        stacked=True,
    ),
    graph(
        "Running time",
        "From a job's start to its end. `dorsal jobs --all` has single jobs.",
        "s",
        {
            "{{kind}} median": quantile(0.5, "job_duration_seconds", "kind"),
            "{{kind}} 95th percentile": quantile(0.95, "job_duration_seconds", "kind"),
        },
    ),
    graph(
        "Time waiting for a thread",
        "The 95th percentile, summed over a job's workers. If it is near the running time, jobs are slow "
        "because others have the CPU: raise their priority, or add workers.",
        "s",
        {"{{kind}}": quantile(0.95, "job_thread_wait_seconds", "kind")},
    ),
    graph(
        "Threads by priority",
        "Who has the CPU. Busy jobs at 9, 4 and 0 share it as 10 to 5 to 1.",
        "short",
        {"priority {{priority}}": rate("scheduler_cpu_seconds_total", "priority")},
        stacked=True,
    ),
    graph(
        "Queue length by level",
        "Jobs with work, counted on each worker. A job sinks a level with each turn while a lower one waits.",
        "short",
        {"level {{level}}": total(of("scheduler_queued_jobs"), "level")},
        stacked=True,
    ),
    graph(
        "Turns and demotions",
        "Demotions happen only while jobs of different priorities compete.",
        "ops",
        {"turns": rate("scheduler_turns_total"), "demotions": rate("scheduler_demotions_total")},
    ),
    graph(
        "Subtasks",
        "Retries mean that a worker was lost, or that its replica was missing or damaged.",
        "ops",
        {"completed": rate("subtasks_total"), "retried: {{cause}}": rate("subtask_retries_total", "cause")},
    ),
    graph(
        "Cache hit ratio",
        "The share of columns that scans found in memory. A miss reads and decodes a file.",
        "percentunit",
        {WORKER_NAME: f"{HITS} / ({HITS} + {MISSES})"},
    ),
    graph(
        "Spill",
        "What jobs write to disk for lack of memory. `dorsal jobs` shows which jobs do.",
        "Bps",
        {WORKER_NAME: rate("spilled_bytes_total", WORKER)},
    ),
    graph(
        "Spill space",
        "What spill files hold now, of their limit. A job that would pass the limit fails.",
        "percentunit",
        {WORKER_NAME: f"{total(of('spill_bytes'), WORKER)} / {total(of('spill_limit_bytes'), WORKER)}"},
    ),
    graph(
        "Memory of jobs",
        "What running jobs have reserved. `dorsal jobs` shows each job's part.",
        "bytes",
        {WORKER_NAME: total(of("memory_jobs_bytes"), WORKER)},
    ),
    graph(
        "Jobs that had to be restrained",
        "A slice that overruns loses its place. A worker near its memory limit stops its largest job.",
        "ops",
        {
            "overrunning slices": rate("scheduler_overruns_total"),
            "stopped for memory": rate("memory_stopped_jobs_total"),
        },
    ),
    graph(
        "Commit time",
        "A commit syncs a record on several disks, and makes two calls to the API server.",
        "s",
        {
            "median": quantile(0.5, "commit_duration_seconds"),
            "99th percentile": quantile(0.99, "commit_duration_seconds"),
        },
    ),
    graph(
        "Commits and conflicts",
        "A conflict over the head repeats only the commit. One over rows runs the whole job again.",
        "ops",
        {"commits": rate("commits_total"), "conflicts: {{cause}}": rate("commit_conflicts_total", "cause")},
    ),
    graph(
        "Traffic between workers",
        "Much for Subtasks means that queries bring many rows to their coordinator, as joins and sorts do.",
        "Bps",
        {"{{purpose}}": rate("peer_bytes_total", "purpose")},
        stacked=True,
    ),
]
