import { isDeepStrictEqual } from "node:util";
import type { Cockpit } from "../store.ts";

const POLL_MS = 15_000;

/** Keeps up with how far each task is behind. Branches move without the engine, so this also asks from time to time. */
export function followDrift(cockpit: Cockpit): () => void {
  const { store } = cockpit;
  let asking = Promise.resolve();

  function ask(): void {
    asking = asking.then(async () => {
      const drift = await cockpit.client.request("task.drift", {}).catch(() => null);
      if (drift && !isDeepStrictEqual(drift, store.getState().drift)) store.setState({ drift });
    });
  }

  ask();
  const timer = setInterval(ask, POLL_MS);
  const unsubscribe = store.subscribe(({ engine }, { engine: before }) => {
    if (engine.tasks === before.tasks) return;
    const hasMoved = Object.values(engine.tasks).some(({ id, base, landed, merging }) => {
      const was = before.tasks[id];
      return was && (was.base !== base || was.landed !== landed || was.merging !== merging);
    });
    if (hasMoved) ask();
  });
  return () => {
    clearInterval(timer);
    unsubscribe();
  };
}
