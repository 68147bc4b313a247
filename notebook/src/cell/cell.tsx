import { csvAddress, type Result } from "../api";
import { VIEWS } from "../format";
import { move, remove } from "../notebook";
import { Chart } from "./chart";
import { Editor } from "./editor";
import { Grid } from "./grid";
import type { Cell } from "./model";

export function CellView({ cell }: { cell: Cell }) {
  const [progress, outcome] = [cell.progress.value, cell.outcome.value];
  const result = outcome && "result" in outcome ? outcome.result : undefined;
  return (
    <section class="cell card">
      <Editor cell={cell} />
      <div class="bar">
        {progress ? (
          <>
            <button type="button" onClick={() => cell.cancel()}>
              Cancel
            </button>
            {progress.total ? <progress max={progress.total} value={progress.completed} /> : <progress />}
            <span class="quiet">
              {progress.total ? `${progress.completed} of ${progress.total} subtasks` : "Running"}
            </span>
          </>
        ) : (
          <button type="button" class="primary" title="Ctrl+Enter" onClick={() => cell.run()}>
            Run
          </button>
        )}
        {result && <Controls cell={cell} result={result} />}
        <span class="end">
          <button type="button" class="plain" aria-label="Move up" onClick={() => move(cell, -1)}>
            ↑
          </button>
          <button type="button" class="plain" aria-label="Move down" onClick={() => move(cell, 1)}>
            ↓
          </button>
          <button type="button" class="plain" aria-label="Delete cell" onClick={() => remove(cell)}>
            ✕
          </button>
        </span>
      </div>
      {outcome && "error" in outcome && (
        <pre class="error" role="alert">
          {[outcome.error, outcome.pointer].filter(Boolean).join("\n")}
        </pre>
      )}
      {result &&
        result.columns.length > 0 &&
        (cell.view.value === "table" ? (
          <Grid key={result.id} result={result} />
        ) : (
          <Chart key={result.id} cell={cell} kind={cell.view.value} result={result} />
        ))}
    </section>
  );
}

function Controls({ cell, result }: { cell: Cell; result: Result }) {
  const rows = `${result.rows.toLocaleString("en")} ${result.rows === 1 ? "row" : "rows"}`;
  return (
    <>
      <span class="tabs">
        {VIEWS.map((view) => (
          <button
            type="button"
            key={view}
            aria-pressed={cell.view.value === view}
            onClick={() => {
              cell.view.value = view;
            }}
          >
            {view}
          </button>
        ))}
      </span>
      <a class="button" href={csvAddress(result)} download>
        CSV
      </a>
      <span class={result.isCut ? "warning" : "quiet"} role="status">
        {result.isCut
          ? `Only the first ${rows}; the CSV has all`
          : `${rows} in ${result.seconds.toFixed(3)} s`}
      </span>
    </>
  );
}
