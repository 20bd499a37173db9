import { isDeepStrictEqual } from "node:util";
import { isIncomplete, workVersion } from "../../protocol/overlaps.ts";
import { indexProgress } from "../../protocol/present/reports.ts";
import { memoize } from "../state/memo.ts";
import type { Cockpit } from "../state/store.ts";

// Polls for what the engine sends no events about. No poll starts before the first frame, which does not wait for one.

const DRIFT_POLL_MS = 15_000;
/** Agents take checkpoints faster than anyone reads about them. */
const OVERLAPS_REST_MS = 1000;
const INDEX_POLL_MS = 1000;

const versionOf = memoize(workVersion);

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

  const first = setImmediate(poll);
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
    clearImmediate(first);
    clearInterval(timer);
    unsubscribe();
  };
}

/** Tracks overlaps, conflicts and diffstats: after each checkpoint or landing, and by the timer for the base branches. */
export function pollOverlaps(cockpit: Cockpit): () => void {
  const { store } = cockpit;
  let timer: NodeJS.Timeout | undefined;
  let stopped = false;
  let asked = { version: "", at: 0 };

  async function poll(): Promise<void> {
    const version = versionOf(store.getState().engine);
    if (version !== asked.version || (version !== "" && Date.now() - asked.at > DRIFT_POLL_MS)) {
      const comparisons = await cockpit.client.request("task.overlaps", {}).catch(() => null);
      if (comparisons) {
        const isNew = !isDeepStrictEqual(comparisons, store.getState().comparisons);
        if (isNew) store.setState({ comparisons });
        // While the engine is catching up, it is asked again at once.
        if (!isNew || !Object.values(comparisons).some(isIncomplete)) asked = { version, at: Date.now() };
      }
    }
    if (!stopped) timer = setTimeout(() => void poll(), OVERLAPS_REST_MS);
  }

  const first = setImmediate(() => void poll());
  return () => {
    stopped = true;
    clearImmediate(first);
    clearTimeout(timer);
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
