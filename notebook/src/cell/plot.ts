// Turns rows into a chart's options. Only positions are rounded to numbers; tooltips show the exact text.

import type { EChartsCoreOption } from "echarts/core";
import type { Column, Row } from "../api";
import type { View } from "../format";

export type Kind = Exclude<View, "table">;
/** A column's position for each role, or -1. */
export type Roles = Record<string, number>;

const PRICES = ["open", "high", "low", "close"];
const MOST_SERIES = 12;

export interface Colours {
  text: string;
  line: string;
  up: string;
  down: string;
}

/** The user's choices, as far as the result has those columns, and guesses for the rest. */
export function roles(kind: Kind, columns: Column[], chosen: Record<string, string>): Roles {
  const named = (name: string | undefined) => columns.findIndex((column) => column.name === name);
  const pick = (role: string, guess: number) => (named(chosen[role]) >= 0 ? named(chosen[role]) : guess);
  const x = pick("x", Math.max(0, columns.findIndex(isTime)));
  const numbers = columns.flatMap((column, at) => (column.isNumber && at !== x ? [at] : []));
  if (kind !== "candlestick") return { x, y: pick("y", numbers[0] ?? -1), by: pick("by", -1) };
  const guess = (role: string, at: number) => (named(role) >= 0 ? named(role) : (numbers[at] ?? -1));
  return { x, ...Object.fromEntries(PRICES.map((role, at) => [role, pick(role, guess(role, at))])) };
}

function isTime(column: Column | undefined): boolean {
  return /^(timestamp|date)/i.test(column?.type ?? "");
}

/** A time with no zone is drawn as it is written. */
function milliseconds(time: string): number {
  return Date.parse(/T[\d:.]+$/.test(time) ? `${time}Z` : time);
}

/** Throws if the columns do not suit the chart. */
export function plot(
  kind: Kind,
  columns: Column[],
  rows: Row[],
  roles: Roles,
  colours: Colours,
): EChartsCoreOption {
  const at = (role: string) => roles[role] ?? -1;
  const lacking = (kind === "candlestick" ? PRICES : ["y"]).find((role) => !columns[at(role)]?.isNumber);
  if (lacking) throw new Error(`Choose a column of numbers for ${lacking}.`);
  const label = (row: Row, role: string) => row[at(role)] ?? "NULL";
  const number = (row: Row, role: string) => Number(row[at(role)] ?? Number.NaN);

  // Bars and candles stand side by side, so that nights and weekends leave no gaps.
  const x = columns[at("x")];
  const scale = kind === "line" && isTime(x) ? "time" : kind === "line" && x?.isNumber ? "value" : "category";
  const categories = [...new Set(rows.map((row) => label(row, "x")))];
  const places = new Map(categories.map((category, place) => [category, place]));
  const position = (row: Row) =>
    ({ time: milliseconds, value: Number, category: (text: string) => places.get(text) ?? 0 })[scale](
      label(row, "x"),
    );

  const groups = Map.groupBy(rows, (row) => (at("by") >= 0 ? label(row, "by") : ""));
  if (groups.size > MOST_SERIES)
    throw new Error(`That makes ${groups.size} series, and a chart takes ${MOST_SERIES}.`);
  const drawn = [...groups].map(([name, members]) => ({
    name,
    members: members.filter((row) => !Number.isNaN(position(row))).sort((a, b) => position(a) - position(b)),
  }));
  if (kind !== "line" && drawn.some(({ members }) => new Set(members.map(position)).size < members.length)) {
    throw new Error(
      `Several rows have the same ${x?.name}, and would hide each other. Filter or group them.`,
    );
  }
  const values = kind === "candlestick" ? ["open", "close", "low", "high"] : ["y"];
  const series = drawn.map(({ name, members }) => ({
    type: kind,
    name,
    showSymbol: members.length < 50,
    data: members.map((row) => [position(row), ...values.map((role) => number(row, role))]),
    ...(kind === "candlestick" && {
      encode: { x: 0, y: [1, 2, 3, 4] },
      itemStyle: {
        color: colours.up,
        borderColor: colours.up,
        color0: colours.down,
        borderColor0: colours.down,
      },
    }),
  }));

  const used = Object.values(roles).filter((column) => column >= 0);
  const formatter = (points: { seriesIndex: number; dataIndex: number }[]) => {
    const shown = points
      .slice(0, MOST_SERIES)
      .map((point) => drawn[point.seriesIndex]?.members[point.dataIndex] ?? []);
    const lines = shown.map((row) =>
      used.map((column) => `${columns[column]?.name}: ${row[column] ?? "NULL"}`),
    );
    const textContent = lines.map((line) => line.join(shown.length > 1 ? ", " : "\n")).join("\n");
    return Object.assign(document.createElement("pre"), { textContent });
  };
  const axis = {
    axisLabel: { color: colours.text, hideOverlap: true },
    axisLine: { lineStyle: { color: colours.line } },
    splitLine: { lineStyle: { color: colours.line } },
  };
  const xLabels = {
    time: { day: "{MMM} {d}" },
    value: undefined,
    category: (text: string) => (isTime(x) ? text.replace(/T(\d\d:\d\d)(:00$)?/, " $1") : text),
  };
  return {
    animation: false,
    useUTC: true,
    color: [
      "#2a7fd4",
      "#e08a1e",
      "#2f9e6e",
      "#d9534f",
      "#8f6bd1",
      "#1aa5b8",
      "#c9569f",
      "#8a9a1b",
      "#a0704a",
      "#7787a0",
      "#ef7a5a",
      "#5560d8",
    ],
    grid: { left: 64, right: 64, top: groups.size > 1 ? 36 : 16, bottom: 32 },
    legend: { show: groups.size > 1, type: "scroll", top: 4, textStyle: { color: colours.text } },
    tooltip: {
      trigger: "axis",
      confine: true,
      className: "tooltip",
      backgroundColor: "var(--card)",
      borderColor: colours.line,
      formatter,
    },
    dataZoom: [{ type: "inside", zoomOnMouseWheel: "shift" }],
    xAxis: {
      ...axis,
      axisLabel: { ...axis.axisLabel, formatter: xLabels[scale] },
      type: scale,
      scale: true,
      ...(scale === "category" && { data: categories }),
    },
    yAxis: { ...axis, type: "value", scale: kind !== "bar" },
    series,
  };
}
