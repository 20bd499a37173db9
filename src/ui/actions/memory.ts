import { SCOPE_HEADINGS } from "../../protocol/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { type Note, NoteKind, NoteScope } from "../../protocol/values.ts";
import type { Cockpit } from "../store.ts";
import { openForm } from "./forms.ts";
import { hint } from "./report.ts";

const SCOPES = NoteScope.options.map((value) => ({
  value,
  meaning: `${SCOPE_HEADINGS[value]} remembers it.`,
}));
const KINDS = NoteKind.options.map((value) => ({ value, meaning: "" }));

export function composeNote(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} note`,
    title: "Add a note",
    task: task.id,
    fields: () => [
      { name: "text", label: "Note", initial: "", placeholder: "What should be remembered?", kind: "words" },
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

export function composeNoteChange(cockpit: Cockpit, task: Task, { id, text: initial }: Note): void {
  openForm(cockpit, {
    id: `${task.id} note ${id}`,
    title: `Edit ${id}, or empty it to forget it`,
    fields: () => [{ name: "text", label: "Note", initial, placeholder: "Forget the note" }],
    async submit({ text = "" }) {
      await cockpit.client.request("memory.change", { id, task: task.id, text: text.trim() || null });
      hint(cockpit, `${text.trim() ? "Changed" : "Forgot"} ${id}.`);
    },
  });
}
