import { SCOPE_HEADINGS, type ScopedNote, noteLine } from "../../protocol/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { NoteScope } from "../../protocol/values.ts";
import type { MemorySnapshot } from "../../protocol/views.ts";
import { composeNoteChange } from "../actions/memory.ts";
import { remembered } from "../content/memo.ts";
import { type Block, headingBlock, lineBlocks } from "../sheets/sheet.ts";
import { hang, paragraph, safeLine } from "../text/lines.ts";
import { dim } from "../text/style.ts";
import type { View } from "./view.ts";

export const memory: View = {
  name: "Memory",
  async load({ client }, task) {
    const [notes, snapshot] = await Promise.all([
      client.request("memory.list", { task: task.id }),
      client.request("task.memory", { task: task.id }),
    ]);
    const known = { task, notes, snapshot };
    return (width) => blocksOf(known, width);
  },
};

interface Known {
  task: Task;
  notes: ScopedNote[];
  snapshot: MemorySnapshot;
}

const blocksOf = remembered(({ task, notes, snapshot: { instructions, summary } }: Known, width) => {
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
    ...section("Your instructions, which every context window keeps", instructions),
    ...section("The agent's last summary", summary?.split("\n") ?? []),
  ];
});

function noteBlock(task: Task, note: ScopedNote, width: number): Block {
  const id = `${safeLine(note.id)}  `;
  const text = `${noteLine(note)}${note.source && ` (${note.source})`}`;
  return {
    key: note.id,
    rows: hang(paragraph(text, Math.max(2, width - id.length)), dim(id)),
    text: note.text,
    action: { label: "edit or forget", run: (cockpit) => composeNoteChange(cockpit, task, note) },
  };
}
