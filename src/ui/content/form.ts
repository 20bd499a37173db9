import type { Field, Form } from "../dialogs.ts";
import { type Draft, draftOf, textOf } from "../input/draft.ts";
import { filesMeant } from "../input/mentions.ts";
import { commandsMeant } from "../input/slash-commands.ts";
import { scrollTop } from "../layout.ts";
import type { CockpitState } from "../store.ts";
import { graphemes, hang, paragraph, safeLine, safeLines, widthOf, wrap } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { perObject } from "./memo.ts";

const MOST_DRAFT_ROWS = 10;

export function draftIn(state: CockpitState, form: Form, field: Field): Draft {
  return state.drafts[form.id]?.[field.name] ?? draftOf(field.initial);
}

const matchesOf = perObject((files: string[]) => perObject((draft: Draft) => filesMeant(draft, files)));

/** The commands or files on offer for what is being typed. */
export function suggestionsIn(state: CockpitState, form: Form): string[] {
  const field = form.fields(state)[form.focus];
  if (field?.kind !== "words" || form.sending) return [];
  const draft = draftIn(state, form, field);
  return [...commandsMeant(draft, form.commands ?? []), ...matchesOf(form.files)(draft)];
}

/** At most `room` rows, with the cursor among them. */
export function formRows(state: CockpitState, form: Form, width: number, room: number): string[] {
  const fields = form.fields(state);
  const labelWidth = Math.max(...fields.map(({ label }) => label.length)) + 2;
  const suggestions = suggestionsIn(state, form).map((file, index) =>
    index === form.suggestion ? styled(`› ${safeLine(file)} `, "inverse") : dim(`  ${safeLine(file)}`),
  );
  const draftRoom = Math.max(1, Math.min(MOST_DRAFT_ROWS, room - fields.length - suggestions.length));
  const blocks = fields.map((field, index) => {
    const focused = index === form.focus && !form.sending;
    const draft = draftIn(state, form, field);
    const label = `${focused ? "›" : " "} ${field.label.padEnd(labelWidth)}`;
    const valueWidth = width - label.length;
    const shown = field.kind === "secret" ? draftOf("*".repeat(Math.min(24, textOf(draft).length))) : draft;
    const rows = field.options
      ? choiceRows(field.options, textOf(draft), focused || fields.length === 1, valueWidth)
      : draftRows(shown, field.placeholder ?? "", focused, valueWidth, draftRoom);
    return hang(
      [...rows, ...(focused ? suggestions : [])],
      focused ? styled(label, "bold", "cyan") : dim(label),
    );
  });
  const rows = blocks.flat();
  const before = blocks.slice(0, form.focus).flat().length;
  const top = scrollTop(
    Math.min(before, before + (blocks[form.focus]?.length ?? 0) - room),
    rows.length,
    room,
  );
  return rows.slice(top, top + room);
}

/** All the options where they fit, and the chosen one's meaning while the field has the focus. */
function choiceRows(
  options: NonNullable<Field["options"]>,
  chosen: string,
  focused: boolean,
  width: number,
): string[] {
  const at = options.findIndex(({ value }) => value === chosen);
  const marked = styled(`● ${safeLine(chosen)}`, "bold");
  const all = options
    .map(({ value }) => (value === chosen ? marked : dim(`○ ${safeLine(value)}`)))
    .join("  ");
  const row = widthOf(all) <= width ? all : `${marked} ${dim(`← ${at + 1} of ${options.length} →`)}`;
  const meaning = options[at]?.meaning;
  return [row, ...(focused && meaning ? paragraph(meaning, width).map(dim) : [])];
}

function draftRows(
  draft: Draft,
  placeholder: string,
  focused: boolean,
  width: number,
  room: number,
): string[] {
  if (textOf(draft) === "") return [(focused ? styled(" ", "inverse") : "") + dim(safeLine(placeholder))];
  if (!focused) return paragraph(textOf(draft).slice(0, 2 * width * room), width).slice(0, room);

  const near = nearCursor(draft, width * room);
  const linesBefore = safeLines(near.before);
  let column = linesBefore.at(-1)?.length ?? 0;
  let cursorRow = 0;
  const rows: string[] = [];
  for (const [index, line] of safeLines(textOf(near)).entries()) {
    // The space gives the cursor somewhere to stand at the end of a line.
    for (const row of wrap(`${line} `, width)) {
      const inLine = index === linesBefore.length - 1;
      const hasCursor = inLine && column >= 0 && column < row.length;
      if (hasCursor) cursorRow = rows.length;
      rows.push(hasCursor ? withCursor(row, column) : row);
      if (inLine) column -= row.length;
    }
  }
  const top = scrollTop(cursorRow - Math.floor(room / 2), rows.length, room);
  return rows.slice(top, top + room);
}

/** Only this much is laid out, however long the draft. The cut moves in steps, so that rows hold still between them. */
function nearCursor(draft: Draft, cells: number): Draft {
  const { before, after } = draft;
  const from = Math.max(0, Math.floor(before.length / cells) - 2) * cells;
  return { ...draft, before: before.slice(from), after: after.slice(0, 2 * cells) };
}

function withCursor(row: string, column: number): string {
  const [under = " ", ...after] = graphemes(row.slice(column));
  return row.slice(0, column) + styled(under, "inverse") + after.join("");
}
