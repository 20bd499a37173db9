import { Failure } from "../../../protocol/failure.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import type { ScopedNote } from "../../../protocol/views.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { type MemoryFile, sharedMemoryOf } from "../../services/memory-file.ts";
import { forgetNote, notesOf, writeNote } from "../../workspace/notes.ts";
import type { Connection, Handlers } from "../connection.ts";
import { rootFor } from "./on-task.ts";

async function fileOf(
  connection: Connection,
  scope: "project" | "agent",
  task?: string,
): Promise<MemoryFile> {
  const root = scope === "agent" ? "" : await rootFor(connection, task);
  return sharedMemoryOf(scope, connection.engine.folders, root);
}

export const MEMORY_HANDLERS = {
  async "memory.list"({ task }, connection) {
    const job = task === undefined ? null : await connection.job(task);
    const root = job?.project.root ?? (await findRoot(connection.caller.cwd).catch(() => null));
    const shared = (scope: "project" | "agent"): ScopedNote[] =>
      sharedMemoryOf(scope, connection.engine.folders, root ?? "")
        .notes()
        .map((note) => ({ ...note, scope }));
    const own = job ? (await notesOf(job)).map((note): ScopedNote => ({ ...note, scope: "task" })) : [];
    return [...own, ...(root === null ? [] : shared("project")), ...shared("agent")];
  },

  async "memory.add"({ scope, task, kind, text }, connection) {
    const note = { kind, text, done: false, source: connection.caller.actor.name };
    if (scope !== "task") {
      (await fileOf(connection, scope, task)).add(note);
    } else {
      const job = await connection.job(task ?? "");
      writeNote(job, note, job.message(`The developer added to your notes. ${kind}: ${text}`));
    }
    return null;
  },

  async "memory.change"({ id, task, text }, connection) {
    const job = /^t\d+(\/.+)?\.\d+$/.test(id) ? await connection.job(id.slice(0, id.lastIndexOf("."))) : null;
    const file = job ? null : await fileOf(connection, id.startsWith("p") ? "project" : "agent", task);
    const note = (job ? await notesOf(job) : file?.notes())?.find((known) => known.id === id);
    if (!note) throw new Failure("usage", `There is no note "${id}". \`pitwall memory [TASK]\` lists them.`);

    const changed = text === null ? null : { ...note, text, source: connection.caller.actor.name };
    if (!job) file?.replace(id, changed);
    else if (changed)
      writeNote(job, changed, job.message(`The developer changed your note ${id} to: ${noteLine(changed)}`));
    else forgetNote(job, id, job.message(`The developer removed your note ${id}. It no longer holds.`));
    return null;
  },
} satisfies Partial<Handlers>;
