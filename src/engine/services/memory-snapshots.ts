import { KeyvSqlite } from "@keyv/sqlite";
import Keyv from "keyv";
import { z } from "zod";
import type { JournalEvent } from "../../protocol/events.ts";
import type { Task } from "../../protocol/state.ts";
import { isUndone } from "../../protocol/turns.ts";
import { Note } from "../../protocol/values.ts";
import type { MemorySnapshot } from "../../protocol/views.ts";
import { startOfChanges } from "./git/base.ts";
import type { Store } from "./git/store.ts";
import type { Blobs } from "./journal/blobs.ts";
import type { Journal } from "./journal/journal.ts";
import { readable } from "./model/messages.ts";

const CHECK_OUTPUT_KEPT = 4000;

const Snapshot: z.ZodType<MemorySnapshot> = z.object({
  version: z.literal(1),
  seq: z.int(),
  goal: z.string(),
  instructions: z.array(z.string()),
  changedFiles: z.array(z.string()),
  lastCheck: z.object({ command: z.string(), passed: z.boolean(), output: z.string() }).nullable(),
  lastWords: z.string().nullable(),
  notes: z.array(Note),
  summary: z.string().nullable(),
});

/** Each task's memory snapshot. One that is missing, damaged or stale is rebuilt from the journal. */
export class Memory {
  readonly #keyv: Keyv;
  readonly #journal: Journal;

  constructor(file: string, journal: Journal) {
    const store = new KeyvSqlite({ uri: `sqlite://${file}`, driver: "better-sqlite3", wal: true });
    this.#keyv = new Keyv({ store, namespace: "tasks" });
    this.#keyv.on("error", (error: unknown) => console.error("The memory store failed:", error));
    this.#journal = journal;
  }

  async refresh(task: Task, store: Store): Promise<MemorySnapshot> {
    const stored = Snapshot.safeParse(await this.#keyv.get(task.id).catch(() => undefined)).data;
    // These undo earlier events, which a snapshot from before them holds.
    const undoneAt = Math.max(
      ...(["task.rewound", "message.withdrawn"] as const).map(
        (type) => this.#journal.eventsOfType(task.id, type).at(-1)?.seq ?? 0,
      ),
    );
    const memory =
      stored && stored.seq <= this.#journal.state.seq && stored.seq >= undoneAt
        ? stored
        : emptySnapshot(task);
    const events = this.#journal.eventsOf(task.id, { after: memory.seq });
    if (events.length === 0) return memory;

    // The caller's record may be from before the wait for the store.
    const current = this.#journal.state.tasks[task.id] ?? task;
    for (const event of events) if (!isUndone(current, event)) applyEvent(memory, event, this.#journal.blobs);
    const checkpoint = events.findLast(
      (event) => event.type === "workspace.checkpointed" || event.type === "workspace.reset",
    )?.commit;
    if (checkpoint) memory.changedFiles = await store.changedFiles(startOfChanges(task), checkpoint);
    // The journal has it all, so a failed write costs only time.
    await this.#keyv.set(task.id, memory).catch(() => false);
    return memory;
  }

  close(): Promise<void> {
    return this.#keyv.disconnect();
  }
}

function applyEvent(memory: MemorySnapshot, event: JournalEvent, blobs: Blobs): void {
  memory.seq = event.seq;
  switch (event.type) {
    case "task.instructed":
      memory.instructions.push(readable(blobs, event.body));
      break;
    case "approval.answered":
      if (event.answer === "deny" && event.reason)
        memory.instructions.push(`(On denying a request) ${event.reason}`);
      break;
    case "model.replied":
      memory.lastWords = event.text || memory.lastWords;
      break;
    case "summary.finished":
      if (event.summary) memory.summary = readable(blobs, event.summary);
      break;
    case "check.finished": {
      const output = readable(blobs, event.body).slice(-CHECK_OUTPUT_KEPT);
      if (event.outcome !== "interrupted" && event.outcome !== "surveyed")
        memory.lastCheck = { command: event.command, passed: event.outcome === "passed", output };
      break;
    }
    case "note.added":
      memory.notes.push(event.note);
      break;
    case "note.changed":
      memory.notes = memory.notes.map((note) => (note.id === event.note.id ? event.note : note));
      break;
    case "note.forgotten":
      memory.notes = memory.notes.filter(({ id }) => id !== event.id);
      break;
    default:
  }
}

function emptySnapshot({ goal }: Task): MemorySnapshot {
  return {
    version: 1,
    seq: 0,
    goal,
    instructions: [],
    changedFiles: [],
    lastCheck: null,
    lastWords: null,
    notes: [],
    summary: null,
  };
}
