// The open notebook: its cells, and where they are kept.

import { effect, signal } from "@preact/signals";
import { explain } from "./api";
import { Cell } from "./cell/model";
import { decode, encode, MOST_BYTES, type SavedCell } from "./format";

const KEY = "dorsal-notebook";

export const cells = signal<Cell[]>([]);
export const problem = signal("");

function show(saved: SavedCell[]): void {
  for (const cell of cells.peek()) cell.cancel();
  cells.value = saved.map((cell) => new Cell(cell));
}

function text(): string {
  return encode(cells.value.map((cell) => cell.saved()));
}

/** Shows what the browser has kept, and keeps each change from then on. */
export function restore(): void {
  const stored = localStorage.getItem(KEY);
  try {
    show(stored ? decode(stored) : [{ sql: "SHOW TABLES", view: "table", axes: {} }]);
  } catch (error) {
    problem.value = `Cannot read the notebook that this browser keeps (${explain(error)}). An edit will replace it.`;
  }
  let kept = text();
  effect(() => {
    const current = text();
    try {
      if (current !== kept) localStorage.setItem(KEY, current);
      kept = current;
    } catch (error) {
      problem.value = `The browser cannot keep this notebook (${explain(error)}). Save it to a file.`;
    }
  });
  // Two tabs share one notebook, so that neither overwrites the other's edits.
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== KEY || !newValue) return;
    kept = newValue;
    const known = new Map(cells.peek().map((cell) => [JSON.stringify(cell.saved()), cell]));
    cells.value = decode(newValue).map((saved) => {
      const same = known.get(JSON.stringify(saved));
      known.delete(JSON.stringify(saved));
      return same ?? new Cell(saved);
    });
  });
}

export function add(sql = ""): Cell {
  const cell = new Cell({ sql, view: "table", axes: {} }, true);
  cells.value = [...cells.value, cell];
  return cell;
}

export function remove(cell: Cell): void {
  if (cell.sql.value.trim() && !confirm("Delete this cell?")) return;
  cell.cancel();
  cells.value = cells.value.filter((other) => other !== cell);
}

export function move(cell: Cell, by: number): void {
  const to = Math.max(0, cells.value.indexOf(cell) + by);
  cells.value = cells.value.filter((other) => other !== cell).toSpliced(to, 0, cell);
}

/** In order, up to the first that fails. */
export async function runAll(): Promise<void> {
  for (const cell of cells.value.filter((cell) => cell.sql.value.trim())) {
    if (!(await cell.run())) return;
  }
}

export function save(): void {
  const href = URL.createObjectURL(new Blob([text()], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "notebook.dorsal.json" }).click();
  URL.revokeObjectURL(href);
}

/** Nothing in the file runs until the user says so. */
export async function open(file: File): Promise<void> {
  try {
    if (file.size > MOST_BYTES) throw new Error(`it is over ${MOST_BYTES >> 20} MiB`);
    const saved = decode(await file.text());
    if (confirm(`Replace the open notebook with ${file.name}?`)) show(saved);
    problem.value = "";
  } catch (error) {
    problem.value = `Cannot open ${file.name} as a notebook: ${explain(error)}`;
  }
}
