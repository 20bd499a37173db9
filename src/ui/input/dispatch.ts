import { takesKey, typeInto } from "../actions/composer.ts";
import { typeIntoPicker } from "../actions/palette.ts";
import { attempt, hint } from "../actions/report.ts";
import type { Point } from "../layout.ts";
import { type Cockpit, momentOf } from "../store.ts";
import { isLight } from "../terminal/background.ts";
import { type Binding, modeOf, usable } from "./bindings/binding.ts";
import { type Key, createKeyDecoder } from "./keys.ts";
import { TypingGuard } from "./typing.ts";

/** How long an escape or a return waits for what may follow it before it counts as a key. */
const SILENCE_MS = 30;
const WHEEL_ROWS = 3;

/** Acts on what the person types, until the function that it returns is called. */
export function listenToKeys(cockpit: Cockpit, stdin: NodeJS.ReadableStream): () => void {
  const decoder = createKeyDecoder();
  const guard = new TypingGuard(cockpit);
  let silence: NodeJS.Timeout | undefined;
  const onData = (chunk: string): void => {
    clearTimeout(silence);
    if (cockpit.store.getState().away) return;
    dispatch(cockpit, guard, decoder.read(chunk));
    // If this process was too busy to read, what came meanwhile gets its turn first.
    const timer = setTimeout(
      () => setImmediate(() => timer === silence && dispatch(cockpit, guard, decoder.flush())),
      SILENCE_MS,
    );
    silence = timer;
  };
  stdin.on("data", onData);
  return () => {
    clearTimeout(silence);
    guard.stop();
    stdin.off("data", onData);
  };
}

/** Handles the keys of one read. After one that fails the rest are dropped, as they were meant for what it would have opened. */
function dispatch(cockpit: Cockpit, guard: TypingGuard, keys: Key[]): void {
  for (const key of keys) {
    if (cockpit.store.getState().away) return;
    if (key.name === "background") cockpit.host.setLight(isLight(key.text));
    else if (key.at) point(cockpit, key.name, key.at);
    else if (!press(cockpit, guard, key)) return;
  }
}

function press(cockpit: Cockpit, guard: TypingGuard, key: Key): boolean {
  const { store, host } = cockpit;
  store.setState({ lastKeyAt: host.now() });
  if (!guard.admits(key)) return true;
  const state = store.getState();
  const mode = modeOf(state);
  const bound = state.bindings.filter(({ keys, modes }) => keys.includes(key.name) && modes.includes(mode));
  const [binding] = usable(state, bound);
  if (binding) {
    // A key that has waited may no longer apply.
    guard.act(
      binding,
      key,
      () => usable(store.getState(), [binding]).length > 0 && perform(cockpit, binding, key),
    );
    return [null, state.message].includes(store.getState().message);
  }
  if (mode === "picker" || (mode === "form" && takesKey(state, key))) {
    guard.typed();
    (mode === "form" ? typeInto : typeIntoPicker)(cockpit, key);
    return true;
  }
  guard.stray(key);
  const reason = key.name === "paste" ? "A paste only goes into a draft." : bound.at(-1)?.able?.(state);
  if (typeof reason === "string") hint(cockpit, reason);
  return true;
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
