import { restartReadingTime } from "../actions/approval.ts";
import { typeInto } from "../actions/composer.ts";
import { typeIntoPicker } from "../actions/palette.ts";
import { attempt, hint } from "../actions/report.ts";
import type { Point } from "../layout.ts";
import { type Cockpit, momentOf } from "../store.ts";
import { isLight } from "../terminal/background.ts";
import { type Binding, modeOf, usable } from "./bindings/binding.ts";
import { type Key, createKeyDecoder } from "./keys.ts";

/** How long an escape or a return waits for what may follow it before it counts as a key. */
const SILENCE_MS = 30;
const WHEEL_ROWS = 3;

/** Acts on what the person types, until the function that it returns is called. */
export function listenToKeys(cockpit: Cockpit, stdin: NodeJS.ReadableStream): () => void {
  const decoder = createKeyDecoder();
  let silence: NodeJS.Timeout | undefined;
  const onData = (chunk: string): void => {
    clearTimeout(silence);
    if (cockpit.store.getState().away) return;
    dispatch(cockpit, decoder.read(chunk));
    // If this process was too busy to read, what came meanwhile gets its turn first.
    const timer = setTimeout(
      () => setImmediate(() => timer === silence && dispatch(cockpit, decoder.flush())),
      SILENCE_MS,
    );
    silence = timer;
  };
  stdin.on("data", onData);
  return () => {
    clearTimeout(silence);
    stdin.off("data", onData);
  };
}

/** Handles the keys of one read. After one that means nothing the rest are dropped, as they must be stray text. */
function dispatch(cockpit: Cockpit, keys: Key[]): void {
  for (const key of keys) {
    if (cockpit.store.getState().away) return;
    if (key.name === "background") cockpit.host.setLight(isLight(key.text));
    else if (key.at) point(cockpit, key.name, key.at);
    else if (!press(cockpit, key)) return;
  }
}

function press(cockpit: Cockpit, key: Key): boolean {
  const state = cockpit.store.getState();
  const mode = modeOf(state);
  const bound = state.bindings.filter(({ keys, modes }) => keys.includes(key.name) && modes.includes(mode));
  const [binding] = usable(state, bound);
  cockpit.store.setState({ lastKeyAt: cockpit.host.now() });
  if (binding) {
    perform(cockpit, binding, key);
    return cockpit.store.getState().message === null;
  }
  if (mode === "form" || mode === "picker") {
    (mode === "form" ? typeInto : typeIntoPicker)(cockpit, key);
    return true;
  }
  // Letters that mean nothing here are words meant for a draft, and one of the next may be a y or an a.
  if (key.text !== "") restartReadingTime(cockpit);
  const reason = key.name === "paste" ? "A paste only goes into a draft." : bound.at(-1)?.able?.(state);
  if (typeof reason === "string") hint(cockpit, reason);
  return false;
}

export function perform(cockpit: Cockpit, binding: Binding, key: Key): void {
  cockpit.store.setState({ message: null, hint: null });
  void attempt(cockpit, () => binding.run(cockpit, key));
}

function point(cockpit: Cockpit, name: string, at: Point): void {
  const zones = cockpit.canvas.zonesAt(momentOf(cockpit), at);
  void attempt(cockpit, () => {
    if (name.startsWith("wheel"))
      return zones.find(({ wheel }) => wheel)?.wheel?.(name === "wheelup" ? -WHEEL_ROWS : WHEEL_ROWS);
    // What a dialog is about must not change under it.
    const zone =
      name === "click" && !cockpit.store.getState().dialog ? zones.find(({ click }) => click) : undefined;
    return zone?.click?.({ x: at.x - zone.rect.x, y: at.y - zone.rect.y });
  });
}
