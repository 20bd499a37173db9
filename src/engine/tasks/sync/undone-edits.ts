import { fileList } from "../../runtimes/builtin/context/opening.ts";
import { quoted } from "../../runtimes/builtin/context/quote.ts";
import { diffs } from "../../features/lineage/attribution/diffs.ts";
import type { Job } from "../../workspace/task-handle.ts";

/** A restart forgets this, which only costs one more reminder. */
const reminded = new WeakSet<Job>();

/** An agent that has changed a person's lines is sent back once, which gives null. After that, these are the files. */
export async function sendBackOverEdits(job: Job, files: string): Promise<string[] | null> {
  const undone = await undoneEdits(job, files);
  if (reminded.delete(job) || undone.length === 0) return undone;
  reminded.add(job);
  job.notify(
    `You have changed lines that a person wrote, in:\n${quoted(fileList(undone))}\n\nPut theirs back, from \`git log -p\`. If the task cannot be done with them, say why. Then finish again.`,
  );
  return null;
}

/** The files in which the agent has since changed lines that a person gave it, without a new word from the developer. */
async function undoneEdits({ task, store, engine }: Job, files: string): Promise<string[]> {
  const since = Math.max(
    ...(["work.accepted", "task.instructed"] as const).map(
      (type) => engine.journal.eventsOfType(task.id, type).at(-1)?.seq ?? 0,
    ),
  );
  const edits = engine.journal
    .eventsOfType(task.id, "incoming.taken")
    .flatMap(({ seq, incoming }) => (seq > since && incoming.kind === "edits" ? [incoming] : []));
  const holdsSecret = (text: string): boolean => engine.secrets.foundIn(text).length > 0;
  const undone = new Set<string>();
  // What a person has rewritten later is no longer theirs to keep.
  const rewritten = new Set<string>();
  for (const { from, to } of edits.reverse()) {
    const [theirs = [], later = []] = await diffs(store, [
      [to, from],
      [files, to],
    ]);
    for (const { path, lines, removed } of theirs) {
      const change = later.find(({ previous }) => previous === path);
      const gone = new Set(change?.removed);
      const isUndone = (text: string): boolean =>
        text.trim() !== "" && gone.has(text) && !rewritten.has(text) && !holdsSecret(text);
      // The agent is told to take a secret out, or to delete its file.
      const isDeleted = change?.lines.length === 0 && change.removed.some(holdsSecret);
      if (!isDeleted && lines.some(({ text }) => isUndone(text))) undone.add(path);
      for (const text of removed) rewritten.add(text);
    }
  }
  return [...undone];
}
