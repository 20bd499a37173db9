import { closePage, showPage, stackPage } from "../actions/feedback.ts";
import { enabledBindings, type KeyBinding, keyNames } from "../state/keymap.ts";
import { cacheByWidth } from "../state/memo.ts";
import type { Block } from "../state/sheet.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import { clamp } from "../terminal/layout.ts";
import { padded, styled, unstyled } from "../text/lines.ts";

// The page that `?` opens: the keys that work where it was pressed, and then the rest.

const TITLE = "Keys";
const COLUMN_WIDTH = 38;

export function toggleHelp(cockpit: Cockpit): void {
  const state = cockpit.store.getState();
  if (state.pager?.title === TITLE) return closePage(cockpit);
  // Now, since the page itself changes which keys work.
  const here = workingKeys(state);
  const others = state.bindings.filter(({ id }) => !here.some((binding) => binding.id === id));
  // A screen reader reads across columns, so it gets one.
  const maxColumns = state.displayOptions.plain ? 1 : undefined;
  const blocks = (width: number): Block[] => [
    ...helpBlocks("Keys that work here", here, width, maxColumns),
    { key: "gap", rows: [""], text: "" },
    ...helpBlocks("Keys for other screens and states", others, width, maxColumns),
  ];
  stackPage(cockpit, () => showPage(cockpit, TITLE, cacheByWidth(blocks)));
}

/** A heading, and below it the sections of `bindings`, in as many columns as fit. */
export function helpBlocks(heading: string, bindings: KeyBinding[], width: number, maxColumns = 4): Block[] {
  const count = clamp(Math.floor(width / COLUMN_WIDTH), 1, maxColumns);
  const columns = Array.from({ length: count }, (): string[] => []);
  const keyed = bindings.filter(({ keys }) => keys.length > 0);
  for (const title of new Set(keyed.map((binding) => binding.section))) {
    const members = keyed.filter((binding) => binding.section === title);
    const keysWidth = Math.max(...members.map((binding) => keysOf(binding).length)) + 2;
    const rows = members.map((binding) => styled(keysOf(binding).padEnd(keysWidth), "cyan") + binding.help);
    const shortest = columns.reduce((best, column) => (column.length < best.length ? column : best));
    shortest.push(styled(title, "bold"), ...rows, "");
  }
  const cell = (text = ""): string => `${padded(text, Math.floor(width / count) - 1)} `;
  const height = Math.max(...columns.map(({ length }) => length)) - 1;
  const rows = Array.from({ length: height }, (_, index) =>
    columns
      .map((column) => cell(column[index]))
      .join("")
      .trimEnd(),
  );
  return [styled(heading, "bold", "underline"), ...rows].map((row, index) => ({
    key: `${heading} ${index}`,
    rows: [row],
    text: unstyled(row),
    landmark: index === 0,
  }));
}

/** Nine digits would leave their section no room for its words. */
function keysOf(binding: KeyBinding): string {
  return keyNames(binding).replace("1 2 3 4 5 6 7 8 9", "1-9");
}

/**
 * The enabled bindings, each with only the keys that no earlier one takes. A request's answers come first, and then
 * the sections that are most particular to this screen.
 */
function workingKeys(state: CockpitState): KeyBinding[] {
  const taken = new Set<string>();
  const working = enabledBindings(state)
    .map((binding) => ({ ...binding, keys: binding.keys.filter((key) => !taken.has(key) && taken.add(key)) }))
    .filter(({ keys }) => keys.length > 0);
  const breadth = ({ section }: KeyBinding): number => {
    const members = working.filter((binding) => binding.section === section);
    if (members.some(({ answers }) => answers)) return 0;
    return Math.floor(members.reduce((sum, { contexts }) => sum + contexts.length, 0) / members.length);
  };
  return working.toSorted((a, b) => breadth(a) - breadth(b));
}
