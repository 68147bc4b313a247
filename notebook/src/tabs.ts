// Shows a cell's run in the notebook's other tabs, and after a reload.

import { effect } from "@preact/signals";
import { cells } from "./notebook";
import { Run } from "./run";

/** A run for each cell's id. */
type Running = Record<string, Pick<Run, "id" | "sql">>;

/** The path has the token, so runs of an earlier `dorsal notebook` stay out. */
const NAME = `runs ${location.pathname}`;
const HELLO = "hello";

/** The scripts that this page started, and that have not ended. */
function own(): [string, Run][] {
  return cells.value.flatMap(({ id, run }) =>
    run.value?.work && run.value.isRunning.value ? [[id, run.value] as [string, Run]] : [],
  );
}

function adopt(running: Running): void {
  for (const cell of cells.value) {
    const run = running[cell.id];
    if (run && !cell.isRunning.value && cell.run.value?.id !== run.id)
      cell.show(new Run(undefined, run.id, run.sql));
  }
}

export function shareRuns(): void {
  const channel = new BroadcastChannel(NAME);
  const announce = () => {
    for (const [cell, run] of own()) {
      const running: Running = { [cell]: { id: run.id, sql: run.sql } };
      run.sent.then(() => run.isRunning.value && channel.postMessage(running));
    }
  };
  channel.onmessage = ({ data }: MessageEvent<Running | typeof HELLO>) =>
    data === HELLO ? announce() : adopt(data);
  channel.postMessage(HELLO);
  effect(announce);

  // Leaving cancels the page's own runs. A write may commit all the same, which the page shows after a reload.
  addEventListener("pagehide", () => {
    sessionStorage.setItem(
      NAME,
      JSON.stringify(Object.fromEntries(own().map(([cell, { id, sql }]) => [cell, { id, sql }]))),
    );
    for (const run of cells.value.flatMap((cell) => cell.runs())) if (run.work) run.cancel();
    for (const cell of cells.value) cell.unfollow();
  });
  adopt(JSON.parse(sessionStorage.getItem(NAME) ?? "{}"));
  sessionStorage.removeItem(NAME);
}
