import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { unsentWords, withLatest } from "../input/history.ts";
import type { Cockpit } from "../store.ts";

const SAVE_EVERY_MS = 60_000;

/** What one cockpit leaves for the next. It is a convenience: no task depends on it. */
const Recollection = z.looseObject({
  lastVisit: z.number().catch(0),
  history: z.array(z.string()).catch([]),
});

export function recollect(file: string): z.infer<typeof Recollection> {
  try {
    return Recollection.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return { lastVisit: 0, history: [] };
  }
}

/** Saves what the person sends or leaves unsent, and when they were last here. Another cockpit may be doing the same. */
export function keepRecollection({ store, host }: Cockpit, file: string): () => void {
  let savedAt = 0;
  function save(sent: string[] = []): void {
    savedAt = host.now();
    const known = recollect(file);
    const history = withLatest(known.history, sent);
    const draft = `${file}.${process.pid}`;
    try {
      writeFileSync(draft, JSON.stringify({ ...known, lastVisit: savedAt, history }), { mode: 0o600 });
      renameSync(draft, file);
    } catch {
      // A full disk must not close the cockpit, which is where the engine reports it.
    }
  }
  const unsubscribe = store.subscribe((state, before) => {
    if (state.history !== before.history) save(state.history.slice(-1));
    else if (state.lastKeyAt - savedAt > SAVE_EVERY_MS) save();
  });
  return () => {
    unsubscribe();
    save(Object.values(store.getState().drafts).flatMap(unsentWords));
  };
}
