import { noteLine, SCOPE_HEADINGS } from "../../protocol/present/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { type Note, NoteKind, NoteScope } from "../../protocol/values.ts";
import type { MemorySnapshot, ScopedNote } from "../../protocol/views.ts";
import { openForm } from "../actions/dialogs.ts";
import { hint } from "../actions/feedback.ts";
import { messageField } from "../state/dialogs.ts";
import { cacheByWidth } from "../state/memo.ts";
import { type Block, headingBlock, lineBlocks } from "../state/sheet.ts";
import type { Cockpit, View } from "../state/store.ts";
import { dim, paragraph, prefixRows, safeLine } from "../text/lines.ts";

const SCOPES = NoteScope.options.map((value) => ({
  value,
  meaning: `${SCOPE_HEADINGS[value]} remembers it.`,
}));

const KINDS = NoteKind.options.map((value) => ({ value }));

export const memory: View = {
  name: "Memory",
  async load({ client }, task) {
    const [notes, snapshot] = await Promise.all([
      client.request("memory.list", { task: task.id }),
      client.request("task.memory", { task: task.id }),
    ]);
    return cacheByWidth((width) => memoryBlocks(task, notes, snapshot, width));
  },
};

export function openNoteForm(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} note`,
    title: "Add a note",
    task: task.id,
    fields: [
      messageField("text", "Note", "What should be remembered?", false),
      { name: "scope", label: "For", initial: "task", options: SCOPES },
      { name: "kind", label: "Kind", initial: "fact", options: KINDS },
    ],
    async submit({ text = "", scope, kind }) {
      await cockpit.client.request("memory.add", {
        task: task.id,
        text,
        scope: NoteScope.parse(scope),
        kind: NoteKind.parse(kind),
      });
      hint(cockpit, "Noted.");
    },
  });
}

function openNoteEditForm(cockpit: Cockpit, task: Task, { id, text: initial }: Note): void {
  openForm(cockpit, {
    id: `${task.id} note ${id}`,
    title: `Edit ${id}, or empty it to forget it`,
    fields: [{ name: "text", label: "Note", initial, placeholder: "Forget the note" }],
    async submit({ text = "" }) {
      await cockpit.client.request("memory.change", { id, task: task.id, text: text.trim() || null });
      hint(cockpit, `${text.trim() ? "Changed" : "Forgot"} ${id}.`);
    },
  });
}

function memoryBlocks(task: Task, notes: ScopedNote[], snapshot: MemorySnapshot, width: number): Block[] {
  const section = (title: string, lines: string[]): Block[] =>
    lines.length > 0 ? [headingBlock(title, width), ...lineBlocks(title, lines, width)] : [];
  return [
    ...NoteScope.options.flatMap((scope, index) => {
      const own = notes.filter((note) => note.scope === scope).map((note) => noteBlock(task, note, width));
      return [
        headingBlock(SCOPE_HEADINGS[scope], width, index === 0),
        ...(own.length > 0 ? own : lineBlocks(scope, ["No notes."], width, "dim")),
      ];
    }),
    ...section("Your instructions, which every context window keeps", snapshot.instructions),
    ...section("The agent's last summary", snapshot.summary?.split("\n") ?? []),
  ];
}

function noteBlock(task: Task, note: ScopedNote, width: number): Block {
  const id = `${safeLine(note.id)}  `;
  const text = `${noteLine(note)}${note.source && ` (${note.source})`}`;
  return {
    key: note.id,
    rows: prefixRows(paragraph(text, Math.max(2, width - id.length)), dim(id)),
    text: note.text,
    action: { label: "edit or forget", run: (cockpit) => openNoteEditForm(cockpit, task, note) },
  };
}
