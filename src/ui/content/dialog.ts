import fuzzysort from "fuzzysort";
import { isTaskId, normalized } from "../../protocol/match.ts";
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

/** An exact id or name comes first, then what starts with the query, then what resembles it. */
export function matchingChoices({ choices, query }: Picker): Choice[] {
  const wanted = normalized(query);
  const shown = choices.filter(({ hidden }) => !hidden);
  if (wanted === "") return shown;
  const [id = "", ...rest] = wanted.split(" ");
  const withId = choices.filter(({ task }) => task?.toLowerCase() === id);
  // t1 never stands for t12, not even when there is no t1.
  const ofTask = shown.filter(({ task }) => task?.toLowerCase().startsWith(id.includes("/") ? id : `${id}/`));
  if (isTaskId(id) && rest.length === 0) return [...new Set([...withId, ...ofTask])];

  const exact = choices.filter(({ label, names }) => [label, ...names].map(normalized).includes(wanted));
  const starts = ({ label }: Choice): number => Number(normalized(label).startsWith(wanted));
  const similar = fuzzysort
    .go(query, withId.length > 0 ? [...withId, ...ofTask] : shown, { key: "label" })
    .map(({ obj }) => obj)
    .sort((a, b) => starts(b) - starts(a));
  return [...new Set([...exact, ...similar])];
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
