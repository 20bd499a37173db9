import type { CockpitState } from "../store.ts";

const SHOWN_AS: Record<string, string> = {
  ...{ up: "↑", down: "↓", left: "←", right: "→" },
  ...{ escape: "Esc", pageup: "PgUp", pagedown: "PgDn" },
};

export function keyName(key: string): string {
  if (key.length === 1) return key;
  return SHOWN_AS[key] ?? key.replace(/\b[a-z]/g, (initial) => initial.toUpperCase()).replace("+", "-");
}

/** The key to name in a sentence. An action that the person has left without one is still in the palette. */
export function keyOf({ bindings }: CockpitState, id: string): string {
  const [key] = bindings.find((binding) => binding.id === id)?.keys ?? [];
  return key === undefined ? "the palette" : keyName(key);
}
