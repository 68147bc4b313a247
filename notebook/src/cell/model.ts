// One cell, and its run.

import { type Signal, signal } from "@preact/signals";
import * as api from "../api";
import type { SavedCell, View } from "../format";

const CANCELLED = "Cancelled. If the SQL writes, system.commits shows whether it had committed.";
let made = 0;

export class Cell {
  readonly key = made++;
  readonly sql: Signal<string>;
  readonly view: Signal<View>;
  readonly axes: Signal<Record<string, string>>;
  /** Set while it runs. */
  readonly progress = signal<api.Progress | undefined>();
  readonly outcome = signal<api.Outcome | undefined>();
  private stop = new AbortController();

  constructor(
    saved: SavedCell,
    readonly takesFocus = false,
  ) {
    this.sql = signal(saved.sql);
    this.view = signal(saved.view);
    this.axes = signal(saved.axes);
  }

  saved(): SavedCell {
    return { sql: this.sql.value, view: this.view.value, axes: this.axes.value };
  }

  /** Says whether it succeeded. */
  async run(): Promise<boolean> {
    if (this.progress.value) return false;
    this.stop = new AbortController();
    this.outcome.value = undefined;
    this.progress.value = { completed: 0, total: 0 };
    const show = (progress: api.Progress) => {
      this.progress.value = progress;
    };
    const outcome = await api
      .run(this.sql.value, this.stop.signal, show)
      .catch((error) => ({ error: this.stop.signal.aborted ? CANCELLED : api.explain(error) }));
    this.progress.value = undefined;
    this.outcome.value = outcome;
    return "result" in outcome;
  }

  cancel(): void {
    this.stop.abort();
  }
}
