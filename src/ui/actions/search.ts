import { frontSheet, updateReader } from "../sheets/front.ts";
import { matchingRows, searchFor } from "../sheets/matches.ts";
import { type Sheet, cursorAt, placed, viewport } from "../sheets/sheet.ts";
import { type Cockpit, momentOf } from "../store.ts";
import type { Direction } from "../views/view.ts";
import { openForm } from "./forms.ts";
import { beyondSheet } from "./reading.ts";
import { attempt, hint } from "./report.ts";

export function composeSearch(cockpit: Cockpit): void {
  openForm(cockpit, {
    id: "search",
    title: "Search",
    fields: () => [
      { name: "text", label: "Find", initial: "", placeholder: "Case counts if you type a capital" },
    ],
    submit({ text = "" }) {
      // Matches unfold, so the cursor is pinned to its block first.
      const sheet = frontSheet(momentOf(cockpit));
      if (!sheet || text === "") return;
      cockpit.store.setState({ dialog: null });
      updateReader(cockpit, { search: searchFor(text), cursor: cursorAt(sheet, viewport(sheet).cursor) });
      void attempt(cockpit, () => findNext(cockpit, 1, true));
    },
  });
}

/** In a sheet that grows, the next match is the one before: a search starts at the end. */
export async function findNext(cockpit: Cockpit, step: Direction, fromHere = false): Promise<void> {
  const sheet = frontSheet(momentOf(cockpit));
  const search = sheet?.reader.search;
  if (!sheet || !search) return;
  const direction = sheet.follows === step > 0 ? -1 : 1;
  const from = viewport(sheet).cursor - (fromHere ? direction : 0);
  const rows = matchingRows(sheet.blocks, search.pattern);
  const next = direction > 0 ? rows.find((row) => row > from) : rows.findLast((row) => row < from);
  if (next !== undefined) return show(cockpit, sheet, next);

  const beyond = beyondSheet(cockpit);
  if (beyond) hint(cockpit, "Searching…");
  const key = await beyond?.seek(cockpit, beyond.task, search.pattern, direction);
  const further = key ? frontSheet(momentOf(cockpit)) : null;
  if (further) {
    const start = placed(further.blocks).find(({ block }) => block.key === key)?.start ?? 0;
    const matches = matchingRows(further.blocks, search.pattern);
    return show(cockpit, further, matches.find((row) => row >= start) ?? matches.at(-1) ?? start);
  }
  const first = fromHere ? rows.at(direction > 0 ? 0 : -1) : undefined;
  if (first !== undefined) return show(cockpit, sheet, first);
  hint(
    cockpit,
    `No ${rows.length > 0 ? "more matches" : "match"} for "${search.text}" ${direction > 0 ? "below" : "above"}.`,
  );
}

function show(cockpit: Cockpit, sheet: Sheet, row: number): void {
  const { top } = viewport(sheet);
  const inSight = row >= top && row < top + sheet.height;
  cockpit.store.setState({ hint: null });
  updateReader(cockpit, { cursor: cursorAt(sheet, row, inSight ? top : row - Math.floor(sheet.height / 2)) });
}
