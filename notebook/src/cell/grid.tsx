// Draws only the rows in view, and fetches only the pages around them.

import { useEffect, useState } from "preact/hooks";
import { type Column, explain, type Result, type Row, rows } from "../api";

const ROW_PIXELS = 26;
const VISIBLE_ROWS = 14;
const PAGE_ROWS = 100;

function width(column: Column, values: (string | null | undefined)[]): number {
  const longest = Math.max(
    4,
    column.name.length,
    column.type.length,
    ...values.map((value) => value?.length ?? 0),
  );
  return Math.min(longest, 60) + 3;
}

export function Grid({ result }: { result: Result }) {
  const [first, setFirst] = useState(0);
  const [loaded, setLoaded] = useState<{ start: number; rows: Row[] }>({ start: 0, rows: [] });
  const [widths, setWidths] = useState(result.columns.map((column) => width(column, [])));
  const [error, setError] = useState("");

  const start = Math.max(0, Math.floor(first / PAGE_ROWS) - 1) * PAGE_ROWS;
  useEffect(() => {
    let isWanted = true;
    const show = (found: Row[]) => {
      if (!isWanted) return;
      setLoaded({ start, rows: found });
      // Columns only widen, so that they keep still while the user scrolls.
      const needed = result.columns.map((column, at) =>
        width(
          column,
          found.map((row) => row[at]),
        ),
      );
      setWidths((before) => needed.map((least, at) => Math.max(least, before[at] ?? 0)));
    };
    const fetching = setTimeout(
      () => rows(result, start, 3 * PAGE_ROWS).then(show, (cause) => setError(explain(cause))),
      20,
    );
    return () => {
      isWanted = false;
      clearTimeout(fetching);
    };
  }, [result, start]);

  if (error)
    return (
      <pre class="error" role="alert">
        {error}
      </pre>
    );
  const count = Math.max(0, Math.min(VISIBLE_ROWS + 1, result.rows - first));
  const numbers = Array.from({ length: count }, (_, at) => first + at);
  const all = [String(result.rows).length + 3, ...widths];
  const kind = (column: Column | undefined) => (column?.isNumber ? "number" : undefined);
  return (
    <div
      class="grid"
      style={{ maxHeight: `${(VISIBLE_ROWS + 1) * ROW_PIXELS}px` }}
      onScroll={(event) => setFirst(Math.floor(event.currentTarget.scrollTop / ROW_PIXELS))}
    >
      <table aria-rowcount={result.rows} style={{ width: `${all.reduce((sum, each) => sum + each)}ch` }}>
        <colgroup>
          {all.map((each, at) => (
            <col key={at} style={{ width: `${each}ch` }} />
          ))}
        </colgroup>
        <thead>
          <tr>
            <td />
            {result.columns.map((column, at) => (
              <th key={at} class={kind(column)} title={column.name}>
                {column.name}
                <small>{column.type}</small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          <tr style={{ height: `${first * ROW_PIXELS}px` }} />
          {numbers.map((number) => (
            <tr key={number} style={{ height: `${ROW_PIXELS}px` }}>
              <th scope="row">{number + 1}</th>
              {loaded.rows[number - loaded.start]?.map((value, at) => (
                <td key={at} class={kind(result.columns[at])} title={value ?? undefined}>
                  {value?.replaceAll("\n", "↵") ?? <i>NULL</i>}
                </td>
              ))}
            </tr>
          ))}
          <tr style={{ height: `${(result.rows - first - count) * ROW_PIXELS}px` }} />
        </tbody>
      </table>
    </div>
  );
}
