import { closest } from "fastest-levenshtein";
import { Failure, UsageError } from "../../protocol/failure.ts";
import type { Preferences } from "../../protocol/values.ts";
import { keyName, parseKeyName } from "../terminal/key-names.ts";
import type { Key } from "../terminal/keys.ts";
import { styled } from "../text/lines.ts";
import type { Cockpit, CockpitState } from "./store.ts";

// What a key binding is, when it applies, and how `cockpit.keys` overrides it. The table is in `input/bindings.ts`.

/** How long a key waits for further letters. `consent` is longer than the gaps of slow typing, `action` of ordinary typing. */
export const KEY_DELAY_MS = { consent: 1000, action: 500 };
export const TASK_CONTEXTS: KeyContext[] = ["overview", "zoom"];
export const MAIN_CONTEXTS: KeyContext[] = [...TASK_CONTEXTS, "inbox"];
export const NON_DIALOG_CONTEXTS: KeyContext[] = [...MAIN_CONTEXTS, "pager"];
export const ALL_CONTEXTS: KeyContext[] = [...NON_DIALOG_CONTEXTS, "form", "confirmation", "picker"];
/** A key that comes sooner than this after a question appeared was meant for something else. */
export const READING_TIME_MS = 400;
/** A key that is held down repeats after 250 to 660 ms. */
export const REPEAT_DELAY_MS = 750;

/** What has the keyboard. */
export type KeyContext = "overview" | "inbox" | "zoom" | "pager" | "form" | "confirmation" | "picker";

export interface KeyBinding {
  /** Its name in the config. */
  id: string;
  section: string;
  /** If empty, it is only in the palette. */
  keys: string[];
  contexts: KeyContext[];
  /** Its line in the help, the palette and the docs. */
  help: string;
  /** Its text in the footer. Without one, the footer leaves it out. */
  label?: string | ((state: CockpitState) => string);
  /** The palette leaves it out. */
  keyOnly?: boolean;
  /** It answers the approval on screen, and is shown on that box's border instead of in the footer. */
  answers?: boolean;
  /** It acts only if no other letter follows within this time: one of `KEY_DELAY_MS`. */
  delayMs?: number;
  /** Checked when the key is pressed, before the delay. It shows its own hint if it refuses. */
  ready?: (cockpit: Cockpit) => boolean;
  /** Whether it can act now. A string means no, and is shown if the key is pressed anyway. */
  enabled?: (state: CockpitState) => boolean | string;
  run: (cockpit: Cockpit, key: Key) => Promise<void> | void;
}

export function contextOf({ pager, dialog, inbox, zoom }: CockpitState): KeyContext {
  return dialog?.kind ?? (pager ? "pager" : inbox ? "inbox" : zoom ? "zoom" : "overview");
}

/** The bindings that would act if their key were pressed now. */
export function enabledBindings(state: CockpitState, bindings = state.bindings): KeyBinding[] {
  return bindings.filter(
    ({ contexts, enabled }) => contexts.includes(contextOf(state)) && (enabled?.(state) ?? true) === true,
  );
}

/** The key of an action, for use in a sentence. An action without a key is still in the palette. */
export function keyOf({ bindings }: CockpitState, id: string): string {
  const [key] = bindings.find((binding) => binding.id === id)?.keys ?? [];
  return key === undefined ? "the palette" : keyName(key);
}

/** A binding as the footer shows it, such as "y allow once". Empty for one that it does not show. */
export function keyHint({ keys: [key], label }: KeyBinding, state: CockpitState): string {
  const words = typeof label === "function" ? label(state) : label;
  return key && words ? `${styled(keyName(key), "bold", "cyan")} ${words}` : "";
}

export function keyNames({ keys }: KeyBinding): string {
  return keys.map(keyName).join(" ");
}

/** Gives actions the person's keys, and takes those keys from other actions in the same contexts. */
export function applyKeyOverrides(bindings: KeyBinding[], overrides: Preferences["keys"]): KeyBinding[] {
  const chosen = Object.entries(overrides).map(([id, keys]) => ({
    ...bindingById(bindings, id),
    keys: keys.map(parseKey),
  }));
  for (const binding of chosen) refuseClashes(binding, chosen, bindings);
  return bindings.map((binding) => {
    const taken = chosen
      .filter((other) => shareContext(other, binding))
      .flatMap(({ id, keys }) => keys.filter((key) => !bindingById(bindings, id).keys.includes(key)));
    const kept = { ...binding, keys: binding.keys.filter((key) => !taken.includes(key)) };
    return chosen.find(({ id }) => id === binding.id) ?? kept;
  });
}

function configError(problem: string): Failure {
  return new UsageError(`cockpit.keys in your config: ${problem} docs/keys.md lists the actions and keys.`);
}

function bindingById(bindings: KeyBinding[], id: string): KeyBinding {
  const binding = bindings.find((known) => known.id === id);
  if (binding) return binding;
  const ids = bindings.map((known) => known.id);
  throw configError(`there is no action "${id}". Did you mean "${closest(id, ids)}"?`);
}

/** Also accepts a key as the help writes it, such as "Ctrl-R". */
function parseKey(written: string): string {
  const key = parseKeyName(written);
  if (key === null)
    throw configError(
      `"${written}" is not a key that a terminal sends. Write one such as "x", "ctrl+x", "shift+enter" or "pageup".`,
    );
  return key;
}

function shareContext(a: KeyBinding, b: KeyBinding): boolean {
  return a.contexts.some((context) => b.contexts.includes(context));
}

function refuseClashes(binding: KeyBinding, chosen: KeyBinding[], defaults: KeyBinding[]): void {
  const { id, keys, contexts } = binding;
  const typed = keys.find((key) => key.length === 1 || key === "space");
  if (typed && (contexts.includes("form") || contexts.includes("picker")))
    throw configError(`"${id}" also acts while you write, so with "${typed}" you could not type that.`);
  for (const other of chosen) {
    if (other === binding || !shareContext(other, binding)) continue;
    const sharedByDefault = (key: string): boolean =>
      [id, other.id].every((name) => bindingById(defaults, name).keys.includes(key));
    const clash = keys.find((key) => other.keys.includes(key) && !sharedByDefault(key));
    if (clash) throw configError(`"${id}" and "${other.id}" both have "${clash}".`);
  }
}
