import type { Result } from "../api";
import { VIEWS } from "../format";
import { move, remove } from "../notebook";
import { StartButton } from "../presses";
import { dequeueFrom, isQueued, runOne } from "../queue";
import type { Run } from "../run";
import { Chart } from "./chart";
import { DownloadButtons, DownloadStatus } from "./download";
import { Editor } from "./editor";
import { Grid } from "./grid";
import type { Cell } from "./model";
import { Plan } from "./plan";
import { Alert, countRows, Progress, Trouble } from "./status";

export function CellView({ cell }: { cell: Cell }) {
  const isWaiting = isQueued(cell);
  const run = isWaiting ? undefined : cell.run.value;
  const state = run?.state.value;
  const result = state?.state === "answered" ? state.result : undefined;
  const stopped = cell.follower.value?.error.value;
  return (
    <section class="cell card">
      <Editor cell={cell} />
      <div class="bar">
        <StartButton
          class="primary"
          title="Ctrl+Enter"
          isBusy={isWaiting || cell.isRunning.value}
          onPress={() => runOne(cell)}
        >
          Run
        </StartButton>
        {isWaiting && (
          <>
            <button type="button" onClick={() => dequeueFrom(cell)}>
              Cancel
            </button>
            <span class="quiet">Queued</span>
          </>
        )}
        {run && <Progress run={run} />}
        {run && result && <Controls cell={cell} run={run} result={result} />}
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
      {run && <Trouble run={run} />}
      {stopped && <Alert text={`The result no longer follows its tables. ${stopped}`} />}
      {result && <DownloadStatus cell={cell} result={result} />}
      {result && result.columns.length > 0 && <Rows key={result.id} cell={cell} result={result} />}
    </section>
  );
}

function Rows({ cell, result }: { cell: Cell; result: Result }) {
  const view = cell.view.value;
  if (result.isPlan) return <Plan result={result} />;
  return view === "table" ? <Grid result={result} /> : <Chart cell={cell} kind={view} result={result} />;
}

function Controls({ cell, run, result }: { cell: Cell; run: Run; result: Result }) {
  // The one row of an INSERT's count must not pass for the number of rows written.
  const rows = countRows(result.rows, result.hasWritten && !result.isCut ? "result row" : "row");
  const isFollowing = cell.follower.value?.error.value === "";
  return (
    <>
      <span class="tabs" hidden={result.isPlan}>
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
      <DownloadButtons cell={cell} result={result} />
      {!result.hasWritten && (
        <button
          type="button"
          title="Run this query again whenever its tables change"
          onClick={() => (isFollowing || !run.sql ? cell.unfollow() : cell.follow(run.sql))}
        >
          {isFollowing ? "Stop following" : "Follow"}
        </button>
      )}
      <span role="status">
        {result.hasWritten &&
          (run.wasAskedToStop.value ? (
            <b class="warning">Committed before it could be stopped. </b>
          ) : (
            <b class="good">Committed. </b>
          ))}
        <span class={result.isCut ? "warning" : "quiet"}>
          {result.isCut
            ? `Only the first ${rows}${result.hasWritten ? "" : "; a CSV has all"}`
            : `${rows} in ${result.seconds.toFixed(3)} s`}
        </span>
      </span>
    </>
  );
}
