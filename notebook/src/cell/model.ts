// One cell, and its last run.

import { computed, type Signal, signal } from "@preact/signals";
import type { FileKind, Result } from "../api";
import type { SavedCell, View } from "../format";
import { Run } from "../run";
import { Follower } from "./follow";

export class Cell {
  readonly id: string;
  readonly sql = signal("");
  readonly view: Signal<View> = signal("table");
  readonly axes = signal<Record<string, string>>({});
  readonly run = signal<Run | undefined>();
  /** Of the last run's result. */
  readonly download = signal<Run | undefined>();
  /** Present while the result is refreshed whenever its tables change. */
  readonly follower = signal<Follower | undefined>();
  readonly isRunning = computed(() => this.run.value?.isRunning.value ?? false);

  constructor(
    saved: SavedCell,
    readonly takesFocus = false,
  ) {
    this.id = saved.id;
    this.load(saved);
  }

  load(saved: SavedCell): void {
    this.sql.value = saved.sql;
    this.view.value = saved.view;
    // An equal choice must not draw the chart again, which would undo its zoom.
    if (JSON.stringify(saved.axes) !== JSON.stringify(this.axes.peek())) this.axes.value = saved.axes;
  }

  saved(): SavedCell {
    return { id: this.id, sql: this.sql.value, view: this.view.value, axes: this.axes.value };
  }

  /** If the cell is running already, gives that run. */
  start(): Run {
    const last = this.run.value;
    if (last?.isRunning.value) return last;
    return this.show(new Run({ kind: "script", sql: this.sql.value }));
  }

  show(run: Run): Run {
    this.unfollow();
    this.download.value?.cancel();
    this.download.value = undefined;
    this.run.value = run;
    return run;
  }

  follow(sql: string): void {
    this.unfollow();
    this.follower.value = new Follower(sql, (run) => {
      this.run.value = run;
    });
  }

  unfollow(): void {
    this.follower.value?.stop();
    this.follower.value = undefined;
  }

  export(kind: FileKind, result: Result): Run {
    this.download.value = new Run({ kind, result: result.id });
    return this.download.value;
  }

  /** Those that are under way. */
  runs(): Run[] {
    return [this.run.value, this.download.value].flatMap((run) => (run?.isRunning.value ? [run] : []));
  }
}
