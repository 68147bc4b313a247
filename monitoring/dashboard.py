"""Prints the dashboard. To update the chart's copy:

python -m monitoring.dashboard > charts/dorsal/files/dashboard.json
"""

from collections.abc import Sequence
from itertools import count

from grafana_foundation_sdk.builders.dashboard import Dashboard, DatasourceVariable, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from . import background, capacity, jobs, safety
from .widgets import SOURCE, Panel

ROWS: dict[str, Sequence[Panel]] = {
    "Is my data safe?": safety.PANELS,
    "Why is this job slow or waiting?": jobs.PANELS,
    "Are schedules, streams and Python keeping up?": background.PANELS,
    "Do I need more workers?": capacity.PANELS,
    "Operator": capacity.OPERATOR_PANELS,
}


def choice(name: str, query: str) -> QueryVariable:
    return (
        QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(query)
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
    )


def text() -> str:
    board = (
        Dashboard("Dorsal")
        .uid("dorsal")
        .tags(["dorsal"])
        .description("The data, jobs and capacity of Dorsal's pools.")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choice("namespace", "label_values(dorsal_jobs, pool_namespace)"))
        .with_variable(choice("pool", 'label_values(dorsal_jobs{pool_namespace=~"$namespace"}, pool)'))
    )
    ids = count(1)
    for title, panels in ROWS.items():
        board.with_row(Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build())


if __name__ == "__main__":
    print(text())
