import type { JournalEvent } from "../../../protocol/events.ts";
import type { Git } from "../../repo/git.ts";
import type { Writer } from "../attribution/change.ts";
import { diffs, type FileDiff } from "../attribution/diffs.ts";
import { bare } from "../attribution/fingerprints.ts";
import { spanId } from "./spans.ts";

/** Who put each line into a workspace, read from the differences between its checkpoints. */
export class Writers {
  /** By the line's text, in order. */
  readonly #writes = new Map<string, { path: string; writer: Writer }[]>();

  /** `events` are a task's, from its creation on. */
  static async of(store: Git, events: JournalEvent[]): Promise<Writers> {
    const steps = stepsIn(events);
    const changes = await diffs(
      store,
      steps.map(({ commit, previous }) => [commit, previous]),
    );
    const writers = new Writers();
    steps.forEach(({ writer }, index) => writers.note(changes[index] ?? [], writer));
    return writers;
  }

  note(files: FileDiff[], writer: Writer): void {
    for (const { path, lines } of files) {
      for (const text of new Set(lines.map((line) => bare(line.text)))) {
        const writes = this.#writes.get(text) ?? [];
        writes.push({ path, writer });
        this.#writes.set(text, writes);
      }
    }
  }

  /** By line number. Where a person may have typed a line, it is theirs. One from a merge, an import or the set-up is left out. */
  of(path: string, added: FileDiff["lines"]): Map<number, Writer> {
    const found = new Map<number, Writer>();
    for (const { number, text } of added) {
      const writes = this.#writes.get(bare(text)) ?? [];
      const here = writes.filter((write) => write.path === path);
      const writers = (here.length > 0 ? here : writes).map(({ writer }) => writer);
      // Many turns write a closing bracket. This one goes with the line above it.
      const above = found.get(number - 1);
      const writer = writers.includes(null)
        ? null
        : above && writers.includes(above)
          ? above
          : writers.at(-1);
      if (writer !== undefined) found.set(number, writer);
    }
    return found;
  }
}

/** Each checkpoint with the one before it, and who was at work in between. */
function stepsIn(events: JournalEvent[]): { commit: string; previous: string; writer: Writer }[] {
  const steps: ReturnType<typeof stepsIn> = [];
  let previous = "";
  let reply: Writer | undefined;
  let writer: Writer | undefined;
  let visit = "none" as "none" | "open" | "unsaved";
  for (const event of events) {
    if (event.type === "task.created") previous = event.base.commit;
    else if (event.type === "workspace.reset") previous = event.commit;
    else if (event.type === "incoming.taken" && event.incoming.kind === "edits")
      steps.push({ commit: event.incoming.to, previous: event.incoming.from, writer: null });
    else if (event.type === "model.replied") reply = { session: event.session, span: spanId(event) };
    else if (event.type === "tool.started") writer = reply;
    else if (event.type === "shell.handed") visit = "open";
    else if (event.type === "shell.detached") visit = event.saved ? "none" : "unsaved";
    else if (event.type === "workspace.checkpointed") {
      const by = visit === "none" ? writer : null;
      if (by !== undefined) steps.push({ commit: event.commit, previous, writer: by });
      previous = event.commit;
      if (visit === "unsaved") visit = "none";
    }
  }
  return steps;
}
