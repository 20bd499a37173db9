import { createHash } from "node:crypto";
import { reviewOf } from "../../src/protocol/changes.ts";
import { changedFiles } from "../../src/protocol/present/diff.ts";
import type { FakeEngine } from "./fake-engine.ts";

export const BY = { person: "ada", name: "Ada", channel: "test" };
const idOf = (text: string) => createHash("sha1").update(text).digest("hex");

/** One file's patch. Each hunk is its first line's number and its signed lines. */
export function patchOf(path: string, ...hunks: [start: number, ...lines: string[]][]) {
  const isNew = hunks[0][0] === 0;
  const text = hunks.flatMap(([start, ...lines]) => {
    const count = (other: string) => lines.filter((line) => !line.startsWith(other)).length;
    return [`@@ -${start},${count("+")} +${start || 1},${count("-")} @@`, ...lines];
  });
  const from = isNew ? ["new file mode 100644", "--- /dev/null"] : [`--- a/${path}`];
  return [`diff --git a/${path} b/${path}`, ...from, `+++ b/${path}`, ...text, ""].join("\n");
}

function statOf(patch: string) {
  const [{ path, note, hunks }] = changedFiles(patch);
  const count = (wanted: string) =>
    hunks.flatMap(({ lines }) => lines).filter(({ sign }) => sign === wanted).length;
  return {
    ...{ path, previous: null, status: note === "(new)" ? "added" : "modified" },
    ...{ added: count("+"), removed: count("-"), binary: false, large: false },
    ...{ blob: idOf(patch), mode: "100644", previousMode: "100644" },
    generated: path.includes("lock") ? "lock file" : null,
  };
}

/** Has the engine answer the Changes view. A test changes what it returns, and then appends an event. */
export function serveChanges(engine: FakeEngine, patches: string[]) {
  const work = { commit: "1".repeat(40), patches, recent: [] as string[], checks: [] as unknown[] };
  const [base, lookBase] = [idOf("base"), idOf("look")];
  const stats = new Map<string, ReturnType<typeof statOf>>();
  const listed = (some: string[]) =>
    some.map((patch) => stats.get(patch) ?? stats.set(patch, statOf(patch)).get(patch));
  const patchesOf = (from: string, paths: string[]) => {
    const some = from === base ? work.patches : work.recent;
    const byPath = new Map(listed(some).map(({ path }, index) => [path, some[index]]));
    return paths.map((path) => byPath.get(path));
  };
  const review = (task: string) => reviewOf(engine.state.tasks[task]);
  const outcome = (summary: string) => ({ notices: [], summary });
  const comment = (task: string, fields) => {
    const id = review(task).lastCommentId + 1;
    const defaults = { id, side: "new", commit: work.commit, quote: "", author: "person" };
    engine.append({ type: "comment.added", task, comment: { ...defaults, ...fields } });
  };
  Object.assign(engine.handlers, {
    "diff.files": ({ sinceLast }) => ({
      base: sinceLast ? lookBase : base,
      commit: work.commit,
      files: listed(sinceLast ? work.recent : work.patches).map((file) => ({ ...file })),
    }),
    "diff.patches": (params) =>
      patchesOf(
        params.base,
        params.files.map(({ path }) => path),
      ),
    "task.diff": () => ({ patch: work.patches.join("") }),
    "task.checks": () => work.checks,
    "changes.comments": ({ task }) => review(task).comments.map((each) => ({ outdated: false, ...each })),
    "changes.comment": ({ task, path, line, side, text }) => comment(task, { path, line, side, text }),
    "changes.edit": ({ task, id, text }) =>
      engine.append(
        text === null
          ? { type: "comments.closed", task, ids: [id] }
          : { type: "comment.edited", task, id, text },
      ),
    "changes.send": ({ task }) => {
      engine.append({ type: "comments.closed", task, ids: review(task).comments.map(({ id }) => id) });
      return outcome("Sent the review.");
    },
    "changes.mark": (params) => engine.append({ type: "files.viewed", ...params }),
    "changes.look": (params) => engine.append({ type: "changes.seen", ...params }),
    "changes.opinion": ({ task }) => {
      engine.append({ type: "opinion.started", task, commit: work.commit, by: BY });
      return outcome("Asked.");
    },
    "changes.drop": ({ seen, paths, hunks }) => ({
      ...outcome("Dropped it."),
      checking: true,
      patch: patchesOf(seen.base, paths ?? hunks.map(({ path }) => path)).join(""),
    }),
    "changes.restore": () => outcome("Put it back."),
  });
  return { work, comment };
}
