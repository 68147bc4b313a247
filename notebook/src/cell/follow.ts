// Runs a cell's query again whenever its tables change.

import { effect, signal } from "@preact/signals";
import { Run } from "../run";

const REST_MILLISECONDS = 1000;

export class Follower {
  /** Why it has stopped by itself. */
  readonly error = signal("");
  private readonly watch: Run;
  private refresh: Run | undefined;
  private shownChanges = 0;
  private readonly dispose: () => void;
  private readonly isBusy = signal(false);

  /** `sql` is the text that gave the cell's result, so half-typed SQL never runs. `show` gets each new answer. */
  constructor(
    private readonly sql: string,
    private readonly show: (run: Run) => void,
  ) {
    this.watch = new Run({ kind: "watch", sql });
    this.dispose = effect(() => {
      const state = this.watch.state.value;
      if (state.state === "failed") this.error.value = state.error;
      // The browser slows a hidden page so much that `dorsal notebook` takes its runs for abandoned.
      if (state.state === "cancelled") this.error.value = "The page was away for too long.";
      if (state.state !== "running" || state.rows === this.shownChanges || this.isBusy.value) return;
      this.shownChanges = state.rows;
      this.runAgain();
    });
  }

  stop(): void {
    this.dispose();
    this.watch.cancel();
    this.refresh?.cancel();
    this.refresh = undefined;
  }

  /** The old result stays on the page until the new one is there. */
  private async runAgain(): Promise<void> {
    this.isBusy.value = true;
    const run = new Run({ kind: "script", sql: this.sql });
    this.refresh = run;
    const ended = await run.ended;
    if (this.refresh !== run) return;
    if (ended.state === "answered") {
      this.show(run);
      await new Promise((resume) => setTimeout(resume, REST_MILLISECONDS));
      this.isBusy.value = false;
    } else {
      this.error.value = ended.state === "failed" ? ended.error : "Its query was cancelled.";
      this.stop();
    }
  }
}
