import fuzzysort from "fuzzysort";
import { plural } from "../../protocol/text.ts";
import type { Choice, Dialog, Picker } from "../dialogs.ts";
import { scrollTop } from "../layout.ts";
import type { CockpitState } from "../store.ts";
import { lastRows, paragraph, safeLine, spread } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { formRows } from "./form.ts";

const MOST_CHOICES = 10;

export function dialogRows(state: CockpitState, dialog: Dialog, width: number, room: number): string[] {
  if (dialog.kind === "form") return formRows(state, dialog, width, room);
  return dialog.kind === "picker" ? pickerRows(dialog, width, room) : questionRows(dialog.text, width, room);
}

/** A long question keeps its end, which says what a yes would do. */
function questionRows(text: string, width: number, room: number): string[] {
  const rows = paragraph(text, width);
  if (rows.length <= room) return rows;
  return [dim(`… ${plural(rows.length - room + 1, "row")} before these`), ...lastRows(rows, room - 1)];
}

export function matchingChoices({ choices, query }: Picker): Choice[] {
  if (query.trim() === "") return choices;
  const starts = ({ label }: Choice): number => Number(label.toLowerCase().startsWith(query.toLowerCase()));
  return fuzzysort
    .go(query, choices, { key: "label" })
    .map(({ obj }) => obj)
    .sort((a, b) => starts(b) - starts(a));
}

/** Always of one height, so that the screen holds still while the person types. */
function pickerRows(picker: Picker, width: number, room: number): string[] {
  const height = Math.max(1, Math.min(MOST_CHOICES, room - 1));
  const matches = matchingChoices(picker);
  const top = scrollTop(picker.marked - height + 1, matches.length, height);
  const rows = matches.slice(top, top + height).map(({ label, note }, index) => {
    const marked = top + index === picker.marked;
    const row = spread(
      `${marked ? "›" : " "} ${safeLine(label)}`,
      `${marked ? note : dim(note)} `,
      Math.min(width, 72),
    );
    return marked ? styled(row, "inverse") : row;
  });
  if (rows.length === 0) rows.push(dim("  Nothing matches."));
  const prompt = `${styled(":", "bold", "cyan")} ${safeLine(picker.query)}${styled(" ", "inverse")}`;
  return [prompt, ...rows, ...Array<string>(height - rows.length).fill("")];
}
