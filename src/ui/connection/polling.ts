import { isDeepStrictEqual } from "node:util";
import { indexProgress } from "../../protocol/present/reports.ts";
import type { Cockpit } from "../state/store.ts";

// Polls for what the engine sends no events about.

const DRIFT_POLL_MS = 15_000;
const INDEX_POLL_MS = 1000;

/** Tracks how far each task is behind its base. Branches also move without the engine, hence the timer. */
export function pollDrift(cockpit: Cockpit): () => void {
  const { store } = cockpit;
  let pending = Promise.resolve();

  function poll(): void {
    pending = pending.then(async () => {
      const drift = await cockpit.client.request("task.drift", {}).catch(() => null);
      if (drift && !isDeepStrictEqual(drift, store.getState().drift)) store.setState({ drift });
    });
  }

  poll();
  const timer = setInterval(poll, DRIFT_POLL_MS);
  const unsubscribe = store.subscribe(({ engine }, { engine: before }) => {
    if (engine.tasks === before.tasks) return;
    const hasMoved = Object.values(engine.tasks).some(({ id, base, landed, merging }) => {
      const was = before.tasks[id];
      return was && (was.base !== base || was.landed !== landed || was.merging !== merging);
    });
    if (hasMoved) poll();
  });
  return () => {
    clearInterval(timer);
    unsubscribe();
  };
}

/** Tracks the index's progress, from anything that may start indexing until it ends. */
export function pollIndexProgress(cockpit: Cockpit): () => void {
  const { store } = cockpit;
  let timer: NodeJS.Timeout | undefined;
  let stopped = false;

  async function poll(): Promise<void> {
    // Outside a repository there is no index, and nothing to show.
    const indexing = await cockpit.client.request("index.status", {}).then(indexProgress, () => null);
    timer = undefined;
    if (stopped) return;
    if (indexing !== store.getState().indexing) store.setState({ indexing });
    if (indexing !== null) schedule();
  }

  function schedule(): void {
    timer ??= setTimeout(() => void poll(), INDEX_POLL_MS);
  }

  schedule();
  const unsubscribe = store.subscribe(({ engine, dialog }, before) => {
    if (
      (dialog?.kind === "form" && dialog !== before.dialog) ||
      engine.counts.tasks !== before.engine.counts.tasks
    )
      schedule();
  });
  return () => {
    stopped = true;
    clearTimeout(timer);
    unsubscribe();
  };
}
