// The open notebook: its cells, and where they are kept.

import { batch, effect, signal } from "@preact/signals";
import { explain } from "./api";
import { Cell } from "./cell/model";
import { saveAs } from "./files";
import { decode, encode, MOST_BYTES, type SavedCell } from "./format";
import { dequeue } from "./queue";

const KEY = "dorsal-notebook";

export const cells = signal<Cell[]>([]);
/** It stays in view until the user dismisses it. */
export const notice = signal("");

/** Cells that stay keep their runs. */
function show(saved: SavedCell[]): void {
  const known = new Map(cells.peek().map((cell) => [cell.id, cell]));
  batch(() => {
    for (const each of saved) known.get(each.id)?.load(each);
    replace(saved.map((each) => known.get(each.id) ?? new Cell(each)));
  });
}

/** Every cell leaves the notebook through here, so none runs on unseen. */
function replace(next: Cell[]): void {
  for (const cell of cells.peek().filter((cell) => !next.includes(cell))) {
    dequeue(cell);
    cell.unfollow();
    for (const run of cell.runs()) run.cancel();
    if (!cell.isRunning.value) continue;
    cell.run.value?.ended.then((end) => {
      if (end.state === "failed") notice.value = `A deleted cell was running, and failed: ${end.error}`;
      if (end.state === "answered" && end.result.hasWritten)
        notice.value = "A deleted cell was running, and its write committed before it could be stopped.";
    });
  }
  cells.value = next;
}

function text(): string {
  return encode(cells.value.map((cell) => cell.saved()));
}

/** Shows what the browser has kept, and keeps each change from then on. */
export function restore(): void {
  const load = (stored: string) => {
    try {
      show(decode(stored));
    } catch (error) {
      notice.value = `Cannot read the notebook that this browser keeps: ${explain(error)}. An edit will replace it.`;
    }
  };
  load(localStorage.getItem(KEY) ?? encode([{ id: "0", sql: "SHOW TABLES", view: "table", axes: {} }]));
  let kept = text();
  effect(() => {
    const current = text();
    try {
      if (current !== kept) localStorage.setItem(KEY, current);
      kept = current;
    } catch (error) {
      notice.value = `The browser cannot keep this notebook (${explain(error)}). Save it to a file.`;
    }
  });
  // Two tabs share one notebook, so that neither overwrites the other's edits.
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== KEY || !newValue) return;
    batch(() => {
      load(newValue);
      kept = text();
    });
  });
}

export function add(sql = ""): Cell {
  const cell = new Cell({ id: crypto.randomUUID(), sql, view: "table", axes: {} }, true);
  cells.value = [...cells.value, cell];
  return cell;
}

export function remove(cell: Cell): void {
  if (cell.sql.value.trim() && !confirm("Delete this cell?")) return;
  replace(cells.value.filter((other) => other !== cell));
}

export function move(cell: Cell, by: number): void {
  const to = Math.max(0, cells.value.indexOf(cell) + by);
  cells.value = cells.value.filter((other) => other !== cell).toSpliced(to, 0, cell);
}

export function save(): void {
  const href = URL.createObjectURL(new Blob([text()], { type: "application/json" }));
  saveAs(href, "notebook.dorsal.json");
  URL.revokeObjectURL(href);
}

/** Nothing in the file runs until the user says so. */
export async function open(file: File): Promise<void> {
  try {
    if (file.size > MOST_BYTES) throw new Error(`it is over ${MOST_BYTES >> 20} MiB`);
    const saved = decode(await file.text()).map((cell) => ({ ...cell, id: crypto.randomUUID() }));
    notice.value = "";
    if (confirm(`Replace the open notebook with ${file.name}?`)) show(saved);
  } catch (error) {
    notice.value = `Cannot open ${file.name}: ${explain(error)}.`;
  }
}
