// A notebook as it is saved, in a file and in the browser. It has the SQL and the views, and no rows.

import * as v from "valibot";

const FORMAT = "dorsal-notebook";
const VERSION = 1;
export const VIEWS = ["table", "line", "bar", "candlestick"] as const;
export const MOST_BYTES = 4 << 20;

const Cell = v.object({
  sql: v.string(),
  view: v.optional(v.picklist(VIEWS), "table"),
  /** The chart's columns by their roles. One that is not named is guessed. */
  axes: v.optional(v.record(v.string(), v.string()), {}),
});

const Notebook = v.object({
  format: v.literal(FORMAT),
  version: v.literal(VERSION, "it is from another version of dorsal"),
  cells: v.pipe(v.array(Cell), v.maxLength(1000, "it has more than 1,000 cells")),
});

export type SavedCell = v.InferOutput<typeof Cell>;
export type View = SavedCell["view"];

export function encode(cells: SavedCell[]): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, cells }, null, 2)}\n`;
}

export function decode(text: string): SavedCell[] {
  const parsed = v.safeParse(Notebook, JSON.parse(text));
  if (parsed.success) return parsed.output.cells;
  const [issue] = parsed.issues;
  throw new Error(`${v.getDotPath(issue) ?? "the file"}: ${issue.message}`);
}
