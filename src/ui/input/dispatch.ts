import { takesKey, typeInto } from "../actions/composer.ts";
import { typeIntoPicker } from "../actions/dialogs.ts";
import { attempt, hint } from "../actions/feedback.ts";
import { contextOf, enabledBindings, type KeyBinding } from "../state/keymap.ts";
import { isSeated } from "../state/seat.ts";
import { type Cockpit, type CockpitState, snapshotOf } from "../state/store.ts";
import { isLight } from "../terminal/fallbacks.ts";
import { createKeyDecoder, type Key } from "../terminal/keys.ts";
import type { Point } from "../terminal/layout.ts";
import { SeatKeeper } from "./seat-keeper.ts";
import { TypingGuard } from "./typing-guard.ts";

/** How long an escape or a return waits for more input before it counts as a key of its own. */
const FLUSH_MS = 30;
const WHEEL_ROWS = 3;

/** Handles the keyboard and the mouse, until the function that it returns is called. */
export function listenToKeys(cockpit: Cockpit, stdin: NodeJS.ReadableStream): () => void {
  const decoder = createKeyDecoder();
  const guard = new TypingGuard(cockpit);
  const seat = new SeatKeeper(cockpit);
  let flushTimer: NodeJS.Timeout | undefined;
  const onData = (chunk: string): void => {
    clearTimeout(flushTimer);
    if (cockpit.store.getState().terminalReleased) return;
    dispatch(cockpit, guard, seat, decoder.read(chunk));
    // setImmediate lets input that arrived while the process was busy be read first.
    const timer = setTimeout(
      () => setImmediate(() => timer === flushTimer && dispatch(cockpit, guard, seat, decoder.flush())),
      FLUSH_MS,
    );
    flushTimer = timer;
  };
  stdin.on("data", onData);
  return () => {
    clearTimeout(flushTimer);
    guard.stop();
    seat.stop();
    stdin.off("data", onData);
  };
}

export function perform(cockpit: Cockpit, binding: KeyBinding, key: Key): void {
  cockpit.store.setState({ toast: null, hint: null });
  void attempt(cockpit, () => binding.run(cockpit, key));
}

/** Handles the keys of one read. If one fails the rest are dropped, as they were meant for what it would have opened. */
function dispatch(cockpit: Cockpit, guard: TypingGuard, seat: SeatKeeper, keys: Key[]): void {
  for (const key of keys) {
    if (cockpit.store.getState().terminalReleased) return;
    if (key.name === "background") cockpit.host.setLight(isLight(key.text));
    else if (key.at) handleMouse(cockpit, key.name, key.at);
    else if (!handleKey(cockpit, guard, seat, key)) return;
  }
}

/** Returns false if the key's action failed at once. */
function handleKey(cockpit: Cockpit, guard: TypingGuard, seat: SeatKeeper, pressed: Key): boolean {
  const { store, host } = cockpit;
  const key = asBound(store.getState(), pressed);
  seat.onKey();
  store.setState({ lastKeyAt: host.now() });
  if (!guard.admits(key)) return true;
  const state = store.getState();
  const context = contextOf(state);
  const bound = state.bindings.filter(
    ({ keys, contexts }) => keys.includes(key.name) && contexts.includes(context),
  );
  const [binding] = enabledBindings(state, bound);
  if (binding) {
    // After its delay, the binding may no longer be enabled.
    guard.act(binding, key, () => {
      if (enabledBindings(store.getState(), [binding]).length > 0) perform(cockpit, binding, key);
    });
    return [null, state.toast].includes(store.getState().toast);
  }
  if (context === "picker" || (context === "form" && takesKey(state, key))) {
    guard.typed();
    (context === "form" ? typeInto : typeIntoPicker)(cockpit, key);
    return true;
  }
  guard.stray(key);
  const reason = key.name === "paste" ? "A paste only goes into a draft." : bound.at(-1)?.enabled?.(state);
  if (typeof reason === "string") hint(cockpit, reason);
  return true;
}

/** A key such as Shift-Up keeps its exact name where an action has it. Elsewhere it acts as its equivalent. */
function asBound(state: CockpitState, key: Key): Key {
  const { exact } = key;
  if (!exact) return key;
  const bound = state.bindings.filter(({ keys }) => keys.includes(exact));
  return enabledBindings(state, bound).length > 0 ? { ...key, name: exact } : key;
}

function handleMouse(cockpit: Cockpit, name: string, at: Point): void {
  const zones = cockpit.canvas.zonesAt(snapshotOf(cockpit), at);
  void attempt(cockpit, () => {
    if (name.startsWith("wheel"))
      return zones.find(({ wheel }) => wheel)?.wheel?.(name === "wheelup" ? -WHEEL_ROWS : WHEEL_ROWS);
    // Clicks are ignored during a dialog, so that its task stays selected. The seat closes by itself.
    const state = cockpit.store.getState();
    const takesClicks = !state.dialog || isSeated(state);
    const zone = name === "click" && takesClicks ? zones.find(({ click }) => click) : undefined;
    return zone?.click?.({ x: at.x - zone.rect.x, y: at.y - zone.rect.y });
  });
}
