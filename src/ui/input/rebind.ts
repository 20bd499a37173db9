import { closest } from "fastest-levenshtein";
import { Failure } from "../../protocol/failure.ts";
import type { Preferences } from "../../protocol/preferences.ts";
import type { Binding } from "./bindings/binding.ts";
import { isKeyName } from "./keys.ts";

/** Puts the person's keys in place of an action's own, and takes them from any other action that they would meet. */
export function rebound(bindings: Binding[], wishes: Preferences["keys"]): Binding[] {
  const chosen = Object.entries(wishes).map(([id, keys]) => ({
    ...named(bindings, id),
    keys: keys.map(keyFrom),
  }));
  for (const binding of chosen) refuseClashes(binding, chosen, bindings);
  return bindings.map((binding) => {
    const taken = chosen
      .filter((other) => meet(other, binding))
      .flatMap(({ id, keys }) => keys.filter((key) => !named(bindings, id).keys.includes(key)));
    const kept = { ...binding, keys: binding.keys.filter((key) => !taken.includes(key)) };
    return chosen.find(({ id }) => id === binding.id) ?? kept;
  });
}

function refusal(problem: string): Failure {
  return new Failure(
    "usage",
    `cockpit.keys in your config: ${problem} docs/keys.md lists the actions and keys.`,
  );
}

function named(bindings: Binding[], id: string): Binding {
  const binding = bindings.find((known) => known.id === id);
  if (binding) return binding;
  const nearest = closest(
    id,
    bindings.map((known) => known.id),
  );
  throw refusal(`there is no action "${id}". Did you mean "${nearest}"?`);
}

/** Takes a key as the help writes it, too. */
function keyFrom(written: string): string {
  const aliases: Record<string, string> = { esc: "escape", pgup: "pageup", pgdn: "pagedown", " ": "space" };
  const lower = written.length > 1 ? written.toLowerCase().replace(/^(ctrl|alt|shift)-/, "$1+") : written;
  const key = aliases[lower] ?? lower;
  if (!isKeyName(key))
    throw refusal(
      `"${written}" is not a key that a terminal sends. Write one such as "x", "ctrl+x" or "pageup".`,
    );
  return key;
}

function meet(a: Binding, b: Binding): boolean {
  return a.modes.some((mode) => b.modes.includes(mode));
}

function refuseClashes(binding: Binding, chosen: Binding[], defaults: Binding[]): void {
  const { id, keys, modes } = binding;
  const typed = keys.find((key) => key.length === 1 || key === "space");
  if (typed && (modes.includes("form") || modes.includes("picker")))
    throw refusal(`"${id}" also acts while you write, so with "${typed}" you could not type that.`);
  for (const other of chosen.filter((rival) => rival !== binding && meet(rival, binding))) {
    const sharedByDefault = (key: string): boolean =>
      [id, other.id].every((name) => named(defaults, name).keys.includes(key));
    const clash = keys.find((key) => other.keys.includes(key) && !sharedByDefault(key));
    if (clash) throw refusal(`"${id}" and "${other.id}" both have "${clash}".`);
  }
}
