import type { NewEvent } from "../../protocol/events.ts";
import type { Note } from "../../protocol/values.ts";
import type { Job } from "./task-handle.ts";

// A task's notes are events, which its memory snapshot folds.

export async function notesOf(job: Job): Promise<Note[]> {
  return (await job.engine.memory.refresh(job.task, job.store)).notes;
}

/** Records a new note, or with an `id` a change to one. Returns the id. */
export function writeNote(job: Job, note: Omit<Note, "id"> & { id?: string }, ...events: NewEvent[]): string {
  const { journal, secrets } = job.engine;
  const id = note.id ?? `${job.task.alias}.${journal.eventsOfType(job.task.id, "note.added").length + 1}`;
  job.course.progressed();
  const written = { ...note, id, text: secrets.mask(note.text) };
  journal.append(
    { type: note.id ? "note.changed" : "note.added", task: job.task.id, note: written },
    ...events,
  );
  return id;
}

export function forgetNote(job: Job, id: string, ...events: NewEvent[]): void {
  job.engine.journal.append({ type: "note.forgotten", task: job.task.id, id }, ...events);
}
