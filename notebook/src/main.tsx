import "./style/base.css";
import "./style/cell.css";
import "./style/live.css";
import { signal } from "@preact/signals";
import { render } from "preact";
import { CellView } from "./cell/cell";
import { useSight } from "./live/poll";
import { Queues } from "./live/queues";
import { Replicas } from "./live/replicas";
import { add, cells, open, problem, restore, runAll, save } from "./notebook";
import { refreshTables, TableBrowser } from "./tables";

const isLive = signal(location.hash === "#live");
addEventListener("hashchange", () => {
  isLive.value = location.hash === "#live";
});

function Live() {
  const sight = useSight();
  return (
    <main class="live">
      {sight.problem && (
        <pre class="error" role="alert">
          This is not current: {sight.problem}
        </pre>
      )}
      <Queues jobs={sight.jobs} />
      <Replicas workers={sight.workers} replicas={sight.replicas} />
    </main>
  );
}

function choose(input: HTMLInputElement): void {
  const [file] = input.files ?? [];
  if (file) open(file);
  input.value = "";
}

function Page() {
  return (
    <>
      <header class="bar">
        <img src="icon.svg" alt="" width="22" height="22" />
        <h1>Dorsal</h1>
        <nav class="tabs">
          <a href="#notebook" aria-current={!isLive.value}>
            Notebook
          </a>
          <a href="#live" aria-current={isLive.value}>
            Live
          </a>
        </nav>
        <span class="end" hidden={isLive.value}>
          <button type="button" onClick={runAll}>
            Run all
          </button>
          <label class="button">
            Open
            <input type="file" accept=".json" onChange={(event) => choose(event.currentTarget)} />
          </label>
          <button type="button" onClick={save}>
            Save
          </button>
        </span>
      </header>
      {isLive.value && <Live />}
      <div class="notebook" hidden={isLive.value}>
        <TableBrowser />
        <main>
          {problem.value && (
            <pre class="error" role="alert">
              {problem.value}
            </pre>
          )}
          {cells.value.map((cell) => (
            <CellView key={cell.key} cell={cell} />
          ))}
          <button type="button" class="add" onClick={() => add()}>
            Add cell
          </button>
        </main>
      </div>
    </>
  );
}

restore();
refreshTables();
addEventListener("focus", refreshTables);
render(<Page />, document.body);
