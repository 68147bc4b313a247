import { signal } from "@preact/signals";
import { BarChart, CandlestickChart, LineChart } from "echarts/charts";
import {
  DataZoomInsideComponent,
  GridComponent,
  LegendComponent,
  TooltipComponent,
} from "echarts/components";
import { type EChartsCoreOption, init, use } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { explain, type Result, type Row, rows } from "../api";
import type { Cell } from "./model";
import { type Colours, type Kind, plot, roles } from "./plot";

use([
  BarChart,
  CandlestickChart,
  LineChart,
  DataZoomInsideComponent,
  GridComponent,
  LegendComponent,
  TooltipComponent,
  CanvasRenderer,
]);

const MOST_ROWS = 50_000;

function readColours(): Colours {
  const colour = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  return { text: colour("quiet"), line: colour("line"), up: colour("good"), down: colour("bad") };
}

const colours = signal(readColours());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  colours.value = readColours();
});

export function Chart({ cell, kind, result }: { cell: Cell; kind: Kind; result: Result }) {
  const [found, setFound] = useState<Row[] | string>("Loading…");
  useEffect(() => {
    if (result.isCut || result.rows > MOST_ROWS) {
      setFound(`A chart takes ${MOST_ROWS.toLocaleString("en")} rows at most. Filter or group them.`);
    } else {
      rows(result, 0, MOST_ROWS).then(setFound, (error) => setFound(explain(error)));
    }
  }, [result]);

  const [axes, palette] = [cell.axes.value, colours.value];
  const chosen = useMemo(() => roles(kind, result.columns, axes), [kind, result, axes]);
  const options = useMemo(() => {
    try {
      return typeof found === "string" ? found : plot(kind, result.columns, found, chosen, palette);
    } catch (error) {
      return explain(error);
    }
  }, [kind, result, found, chosen, palette]);

  return (
    <div class="chart">
      <div class="bar">
        {Object.entries(chosen).map(([role, at]) => (
          <label key={role} class="quiet">
            {role}{" "}
            <select
              name={role}
              value={result.columns[at]?.name ?? ""}
              onChange={(event) => {
                cell.axes.value = { ...axes, [role]: event.currentTarget.value };
              }}
            >
              {(role === "by" || at < 0) && <option value="">none</option>}
              {result.columns.map(({ name }) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
          </label>
        ))}
      </div>
      {typeof options === "string" ? <p class="quiet">{options}</p> : <Canvas options={options} />}
    </div>
  );
}

function Canvas({ options }: { options: EChartsCoreOption }) {
  const parent = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!parent.current) return;
    const chart = init(parent.current);
    chart.setOption(options);
    const resizing = new ResizeObserver(() => chart.resize());
    resizing.observe(parent.current);
    return () => {
      resizing.disconnect();
      chart.dispose();
    };
  }, [options]);
  return <div class="canvas" ref={parent} />;
}
