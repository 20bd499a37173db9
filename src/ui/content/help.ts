import type { Binding } from "../input/bindings/binding.ts";
import { keyName } from "../input/key-names.ts";
import { clamp } from "../layout.ts";
import type { Block } from "../sheets/sheet.ts";
import type { CockpitState } from "../store.ts";
import { padded } from "../text/lines.ts";
import { styled, unstyled } from "../text/style.ts";

const COLUMN_WIDTH = 38;

/** A binding as the footer shows it, such as "y allow once". Empty for one that it does not show. */
export function keyHint({ keys: [key], label }: Binding, state: CockpitState): string {
  const words = typeof label === "function" ? label(state) : label;
  return key && words ? `${styled(keyName(key), "bold", "cyan")} ${words}` : "";
}

export function keyNames({ keys }: Binding): string {
  return keys.map(keyName).join(" ");
}

/** The table of keys, in as many columns as fit. A screen reader reads across them, so it asks for one. */
export function helpBlocks(bindings: Binding[], width: number, mostColumns = 4): Block[] {
  const columns = Array.from(
    { length: clamp(Math.floor(width / COLUMN_WIDTH), 1, mostColumns) },
    (): string[] => [],
  );
  const keyed = bindings.filter(({ keys }) => keys.length > 0);
  for (const section of new Set(keyed.map((binding) => binding.section))) {
    const members = keyed.filter((binding) => binding.section === section);
    const keysWidth = Math.max(...members.map((binding) => keyNames(binding).length)) + 2;
    const rows = members.map((binding) => styled(keyNames(binding).padEnd(keysWidth), "cyan") + binding.help);
    const shortest = columns.reduce((best, column) => (column.length < best.length ? column : best));
    shortest.push(styled(section, "bold"), ...rows, "");
  }
  const cell = (text = ""): string => padded(text, Math.floor(width / columns.length));
  const height = Math.max(...columns.map(({ length }) => length)) - 1;
  return Array.from({ length: height }, (_, index) => {
    const row = columns
      .map((column) => cell(column[index]))
      .join("")
      .trimEnd();
    return { key: String(index), rows: [row], text: unstyled(row) };
  });
}
