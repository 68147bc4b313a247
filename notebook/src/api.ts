// The calls to `dorsal notebook`. Every value is text, so no digit is lost to a JavaScript number.

export type Row = (string | null)[];

export interface Column {
  name: string;
  type: string;
  isNumber: boolean;
}

export interface Result {
  id: string;
  columns: Column[];
  rows: number;
  isCut: boolean;
  isPlan: boolean;
  hasWritten: boolean;
  seconds: number;
}

export type FileKind = "csv" | "spreadsheet";
export type Work = { kind: "script" | "watch"; sql: string } | { kind: FileKind; result: string };

export type RunState =
  | { state: "running"; completed: number; total: number; rows: number }
  | { state: "answered"; result: Result }
  | { state: "exported"; rows: number }
  | { state: "cancelled" }
  | { state: "failed"; error: string; pointer?: string | null };

/** The call got no answer, so it may or may not have taken effect. */
export class Unreachable extends Error {}

async function call<T>(path: string, method = "GET", sent?: object, keepalive = false): Promise<T> {
  const unreachable = () => {
    throw new Unreachable("Cannot reach `dorsal notebook`. Is it still running?");
  };
  const [headers, body] = [{ "content-type": "application/json" }, JSON.stringify(sent)];
  const response = await fetch(path, { method, headers, body, keepalive }).catch(unreachable);
  const text = await response.text().catch(unreachable);
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}

export function explain(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function start(id: string, work: Work): Promise<[RunState]> {
  return call(`runs/${id}`, "PUT", work);
}

/** Gives the states of the runs in `follow`, within a quarter of a second. */
export function follow(follow: string[], cancel: string[]): Promise<RunState[]> {
  return call("runs", "POST", { follow, cancel });
}

/** The call goes out even if the page is closing. */
export function cancel(ids: string[]): Promise<unknown> {
  return call("runs", "POST", { follow: [], cancel: ids }, true);
}

export function fileAddress(id: string): string {
  return `runs/${id}/file`;
}

export function rows(result: Result, skip: number, count: number): Promise<Row[]> {
  return call(`results/${result.id}/rows/${skip}/${count}`);
}

/** For the page's own small queries. NULL comes as the empty string. */
export async function peek<Name extends string>(names: Name[], sql: string): Promise<Record<Name, string>[]> {
  const found = await call<Row[]>("peek", "POST", { sql });
  return found.map(
    (row) => Object.fromEntries(names.map((name, at) => [name, row[at] ?? ""])) as Record<Name, string>,
  );
}
