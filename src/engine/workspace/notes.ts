// A task's notes are events, which its memory snapshot folds.
import type { NewEvent } from "../../protocol/events.ts";
import type { Note } from "../../protocol/values.ts";
import type { TaskHandle } from "./task-handle.ts";

export async function notesOf(handle: TaskHandle): Promise<Note[]> {
  return (await handle.memory.refresh(handle.task, handle.store)).notes;
}

/** Records a new note, or with an `id` a change to one. Returns the id. */
export function writeNote(
  handle: TaskHandle,
  note: Omit<Note, "id"> & { id?: string },
  ...events: NewEvent[]
): string {
  const { journal, secrets } = handle;
  const id =
    note.id ?? `${handle.task.alias}.${journal.eventsOfType(handle.task.id, "note.added").length + 1}`;
  const written = { ...note, id, text: secrets.mask(note.text) };
  journal.append(
    { type: note.id ? "note.changed" : "note.added", task: handle.task.id, note: written },
    ...events,
  );
  return id;
}

export function forgetNote(handle: TaskHandle, id: string, ...events: NewEvent[]): void {
  handle.journal.append({ type: "note.forgotten", task: handle.task.id, id }, ...events);
}
