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
  seconds: number;
}

export interface Progress {
  completed: number;
  total: number;
}

export type Outcome = { result: Result } | { error: string; pointer?: string | null };

async function call(path: string, options?: RequestInit): Promise<Response> {
  const response = await fetch(path, options).catch(() => {
    throw new Error("Cannot reach `dorsal notebook`. Is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function post(path: string, sql: string, signal?: AbortSignal): Promise<Response> {
  const headers = { "content-type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify({ sql }), signal });
}

export function explain(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Aborting `signal` stops the job. */
export async function run(
  sql: string,
  signal: AbortSignal,
  show: (progress: Progress) => void,
): Promise<Outcome> {
  const reader = (await post("run", sql, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines) {
      const event: Outcome | { progress: Progress } = JSON.parse(line);
      if (!("progress" in event)) return event;
      show(event.progress);
    }
  }
  throw new Error("The answer broke off.");
}

export async function rows(result: Result, skip: number, count: number): Promise<Row[]> {
  return (await call(`results/${result.id}/rows/${skip}/${count}`)).json();
}

export function csvAddress(result: Result): string {
  return `results/${result.id}/csv`;
}

/** For the page's own small queries. NULL comes as the empty string. */
export async function peek<Name extends string>(names: Name[], sql: string): Promise<Record<Name, string>[]> {
  const found: Row[] = await (await post("peek", sql)).json();
  return found.map(
    (row) => Object.fromEntries(names.map((name, at) => [name, row[at] ?? ""])) as Record<Name, string>,
  );
}
