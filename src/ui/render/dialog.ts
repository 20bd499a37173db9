import { plural } from "../../protocol/text.ts";
import {
  type Dialog,
  draftIn,
  type FieldOption,
  type Form,
  matchingChoices,
  type Picker,
  suggestionsIn,
} from "../state/dialogs.ts";
import { type Draft, draftOf, textOf } from "../state/draft.ts";
import type { CockpitState } from "../state/store.ts";
import { scrollTop } from "../terminal/layout.ts";
import { CARET } from "../terminal/screen.ts";
import {
  alignEnds,
  dim,
  lastRows,
  paragraph,
  prefixRows,
  safeLine,
  safeLines,
  styled,
  widthOf,
  wrap,
} from "../text/lines.ts";

const MAX_CHOICES = 10;
const MAX_DRAFT_ROWS = 10;

export function dialogRows(state: CockpitState, dialog: Dialog, width: number, room: number): string[] {
  if (dialog.kind === "form") {
    // Each field keeps a row, and the focused one a second.
    const intro = dialog.intro?.(state, width, room - dialog.fields(state).length - 1) ?? [];
    return [...intro, ...formRows(state, dialog, width, room - intro.length)];
  }
  return dialog.kind === "picker"
    ? pickerRows(dialog, width, room)
    : confirmationRows(dialog.text, width, room);
}

/** At most `room` rows, scrolled to the cursor. */
function formRows(state: CockpitState, form: Form, width: number, room: number): string[] {
  const fields = form.fields(state);
  const labelWidth = Math.max(...fields.map(({ label }) => label.length)) + 2;
  const suggestions = suggestionsIn(state, form).map((file, index) =>
    index === form.suggestion ? styled(`› ${safeLine(file)} `, "inverse") : dim(`  ${safeLine(file)}`),
  );
  const draftRoom = Math.max(1, Math.min(MAX_DRAFT_ROWS, room - fields.length - suggestions.length));
  const blocks = fields.map((field, index) => {
    const focused = index === form.focus && !form.sending;
    const draft = draftIn(state, form, field);
    const label = `${focused ? "›" : " "} ${field.label.padEnd(labelWidth)}`;
    const valueWidth = width - label.length;
    const shown = field.kind === "secret" ? draftOf("*".repeat(Math.min(24, textOf(draft).length))) : draft;
    const rows = field.options
      ? choiceRows(field.options, textOf(draft), focused || fields.length === 1, valueWidth)
      : draftRows(shown, field.placeholder ?? "", focused, valueWidth, draftRoom);
    return prefixRows(
      [...rows, ...(focused ? suggestions : [])],
      focused ? styled(label, "bold", "cyan") : dim(label),
    );
  });
  const rows = blocks.flat();
  const before = blocks.slice(0, form.focus).flat().length;
  const end = before + (blocks[form.focus]?.length ?? 0);
  const top = scrollTop(Math.min(before, end - room), rows.length, room);
  return rows.slice(top, top + room);
}

/** A long confirmation keeps its end, which says what a yes would do. */
function confirmationRows(text: string, width: number, room: number): string[] {
  const rows = paragraph(text, width);
  if (rows.length <= room) return rows;
  return [dim(`… ${plural(rows.length - room + 1, "row")} before these`), ...lastRows(rows, room - 1)];
}

/** Has a fixed height, so that the layout does not move while the person types. */
function pickerRows(picker: Picker, width: number, room: number): string[] {
  const height = Math.max(1, Math.min(MAX_CHOICES, room - 1));
  const matches = matchingChoices(picker);
  const top = scrollTop(picker.marked - height + 1, matches.length, height);
  const rows = matches.slice(top, top + height).map(({ label, note }, index) => {
    const marked = top + index === picker.marked;
    const name = `${marked ? "›" : " "} ${safeLine(label)}`;
    const row = alignEnds(name, `${marked ? note : dim(note)} `, Math.min(width, 72));
    return marked ? styled(row, "inverse") : row;
  });
  if (rows.length === 0) rows.push(dim("  Nothing matches."));
  // A query that is wider than the box shows its end.
  const query = wrap(safeLine(picker.query), width - 3).at(-1) ?? "";
  const prompt = `${styled(":", "bold", "cyan")} ${query}${CARET}`;
  return [prompt, ...rows, ...Array<string>(height - rows.length).fill("")];
}

/** All the options where they fit, and the chosen one's meaning while the field has the focus. */
function choiceRows(options: FieldOption[], chosen: string, focused: boolean, width: number): string[] {
  const at = options.findIndex(({ value }) => value === chosen);
  const marked = styled(`● ${safeLine(chosen)}`, "bold");
  const all = options
    .map(({ value }) => (value === chosen ? marked : dim(`○ ${safeLine(value)}`)))
    .join("  ");
  const row = widthOf(all) <= width ? all : `${marked} ${dim(`← ${at + 1} of ${options.length} →`)}`;
  const meaning = options[at]?.meaning;
  return [row, ...(focused && meaning ? paragraph(meaning, width, "dim") : [])];
}

function draftRows(
  draft: Draft,
  placeholder: string,
  focused: boolean,
  width: number,
  room: number,
): string[] {
  if (textOf(draft) === "") return [(focused ? `${CARET} ` : "") + dim(safeLine(placeholder))];
  if (!focused) return paragraph(textOf(draft).slice(0, 2 * width * room), width).slice(0, room);

  const near = nearCursor(draft, width * room);
  const linesBefore = safeLines(near.before);
  let column = linesBefore.at(-1)?.length ?? 0;
  let cursorRow = 0;
  const rows: string[] = [];
  for (const [index, line] of safeLines(textOf(near)).entries()) {
    // The space is a cell for the cursor at the end of a line.
    for (const row of wrap(`${line} `, width)) {
      const inLine = index === linesBefore.length - 1;
      const hasCursor = inLine && column >= 0 && column < row.length;
      if (hasCursor) cursorRow = rows.length;
      rows.push(hasCursor ? row.slice(0, column) + CARET + row.slice(column) : row);
      if (inLine) column -= row.length;
    }
  }
  const top = scrollTop(cursorRow - Math.floor(room / 2), rows.length, room);
  return rows.slice(top, top + room);
}

/** Only this part of a long draft is wrapped. Its start moves in steps, so that rows do not shift with every key. */
function nearCursor(draft: Draft, cells: number): Draft {
  const { before, after } = draft;
  const from = Math.max(0, Math.floor(before.length / cells) - 2) * cells;
  return { ...draft, before: before.slice(from), after: after.slice(0, 2 * cells) };
}
