import { acceptedLine } from "../../../protocol/changed-tests.ts";
import { isViewed, type Review, reviewOf } from "../../../protocol/changes.ts";
import type { PlacedComment } from "../../../protocol/commands/changes.ts";
import type { FileStat } from "../../../protocol/commands/diff.ts";
import { changedFiles } from "../../../protocol/present/diff.ts";
import { PROOF_LABELS } from "../../../protocol/proof.ts";
import type { Task } from "../../../protocol/state.ts";
import { plural, shorten, someOf } from "../../../protocol/text.ts";
import { confirm, confirmAfterReply, openForm } from "../../actions/dialogs.ts";
import { acknowledge, hint, trackScreen } from "../../actions/feedback.ts";
import { updateViewState } from "../../actions/sheet.ts";
import { foldKey } from "../../state/changes.ts";
import { messageField } from "../../state/dialogs.ts";
import { keyOf } from "../../state/keymap.ts";
import { memoize } from "../../state/memo.ts";
import type { Cockpit } from "../../state/store.ts";
import type { Size } from "../../terminal/layout.ts";
import { atCursor, goToFile, leaveFile, type Position } from "./cursor.ts";
import { reloadComments } from "./load.ts";

// What a review does to a task: viewed marks, comments, dropping, the second agent and accepting tests.

/** The rows of a screen that a confirmation cannot use for what it would drop. */
const ROWS_AROUND_PREVIEW = 14;

/** Marks whose events have yet to arrive, as when the key is pressed in quick succession. */
const markedSince = memoize<Review, WeakSet<FileStat>>(() => new WeakSet());

/** Marks the cursor's file and goes on to the next that is not viewed, or else takes its mark away. */
export const toggleViewed = atCursor(async (cockpit, { task, diff: { files }, viewState, index }) => {
  const review = reviewOf(task);
  const file = files[index];
  const others = [...files.slice(index + 1), ...files.slice(0, Math.max(0, index))];
  const next = others.find((other) => !isViewed(review, other) && !markedSince(review).has(other));
  if (!file) return goToFile(cockpit, next ?? files[0]);

  const viewed = !isViewed(review, file);
  if (viewed) markedSince(review).add(file);
  // The cursor moves first, so that a second press acts on the next file.
  await goToFile(cockpit, (viewed && next) || file);
  if (viewState.toggled.includes(foldKey(file)))
    updateViewState(cockpit, { toggled: viewState.toggled.filter((key) => key !== foldKey(file)) });
  const { path, blob, mode } = file;
  await cockpit.client.request("changes.mark", { task: task.id, files: [{ path, blob, mode }], viewed });
  if (viewed && !next) hint(cockpit, `You have viewed every file${viewState.filtered ? " shown here" : ""}.`);
});

export const openCommentForm = atCursor((cockpit, position) => {
  const { task, diff, block } = position;
  if (!block?.line) return;
  const { line } = block;
  const send = keyOf(cockpit.store.getState(), "changes.send");
  openForm(cockpit, {
    id: `${task.id} ${line.side} ${line.path}:${line.line}`,
    title: `Comment on ${line.path}:${line.line}`,
    task: task.id,
    fields: [messageField("text", "Say", `It waits with your others, until ${send} sends them`, false)],
    verb: () => "add",
    async submit({ text = "" }) {
      await cockpit.client.request("changes.comment", { task: task.id, seen: diff.sides, ...line, text });
      await reloadComments(cockpit, position);
    },
  });
});

export const openEditForm = atCursor((cockpit, position, comment: PlacedComment) => {
  const { id, path, line, text: initial } = comment;
  openForm(cockpit, {
    id: `${position.task.id} comment ${id}`,
    title: `Comment on ${path}${line === null ? "" : `:${line}`}`,
    task: position.task.id,
    fields: [{ ...messageField("text", "Say", "Leave it empty to delete it", false), initial }],
    verb: () => "save",
    submit: ({ text = "" }) => editComment(cockpit, position, comment, text.trim() ? text : null),
  });
});

export const openSendForm = atCursor((cockpit, position) => {
  const { task, diff } = position;
  const what = commentCounts(task);
  if (what === "")
    return hint(
      cockpit,
      `There is no comment to send. ${keyOf(cockpit.store.getState(), "read.open")} on a line adds one.`,
    );
  openForm(cockpit, {
    id: `${task.id} review`,
    title: `Send ${what} to ${task.alias}`,
    task: task.id,
    fields: [messageField("remark", "Say", "A remark on the whole, or nothing", false)],
    async submit({ remark = "" }) {
      const params = { task: task.id, seen: diff.sides, remark: remark.trim() || undefined };
      const outcome = await cockpit.client.request("changes.send", params);
      acknowledge(cockpit, outcome, outcome.summary);
      await reloadComments(cockpit, position);
    },
  });
});

/** Drops what the cursor is on: a comment, a hunk, or from its heading a file. */
export const drop = atCursor(async (cockpit, position) => {
  const { task, diff, loaded, block } = position;
  if (block?.comment) return editComment(cockpit, position, block.comment, null);
  if (!block?.file) return hint(cockpit, "Go to a file, a hunk or a comment first.");
  const { file } = block;
  const hunk = file.status === "added" || file.status === "deleted" ? undefined : block.line;
  const params = { task: task.id, seen: diff.sides, ...(hunk ? { hunks: [hunk] } : { paths: [file.path] }) };
  const stayed = trackScreen(cockpit);
  const { patch } = await cockpit.client.request("changes.drop", { ...params, dryRun: true });
  if (!stayed()) return;
  const since = diff === loaded.whole ? "before the task" : "at your last look";
  // A file goes whole, also where the view shows only its latest changes.
  const effect = hunk
    ? `These lines go back to how they were ${since}.`
    : fateOf(loaded.whole.files.find(({ path }) => path === file.path) ?? file);
  const check = task.state === "done" && task.check !== null ? " The check then runs again." : "";
  confirmAfterReply(cockpit, {
    title: `Drop ${hunk ? "this hunk of " : ""}${file.path} from ${task.alias}?`,
    text: [...previewLines(patch, cockpit.store.getState().size), effect + check].join("\n"),
    async proceed() {
      const outcome = await cockpit.client.request("changes.drop", params);
      if (!hunk || loaded.patches.get(file)?.hunks.length === 1) await leaveFile(cockpit, file);
      acknowledge(cockpit, outcome, outcome.summary);
    },
  });
});

export async function restoreDropped(cockpit: Cockpit, task: Task): Promise<void> {
  const outcome = await cockpit.client.request("changes.restore", { task: task.id });
  acknowledge(cockpit, outcome, outcome.summary);
}

export async function askSecondAgent(cockpit: Cockpit, task: Task): Promise<void> {
  const outcome = await cockpit.client.request("changes.opinion", { task: task.id });
  acknowledge(cockpit, outcome, outcome.summary);
}

/** The answer joins the evidence above the diff, whenever it comes. */
export async function proveTests(cockpit: Cockpit, task: Task): Promise<void> {
  hint(cockpit, `Running ${task.alias}'s new tests without the rest of its change…`);
  const { verdict } = await cockpit.client.request("task.prove", { task: task.id });
  hint(cockpit, `${task.alias}'s new tests: ${PROOF_LABELS[verdict]}.`);
}

export function confirmTests(cockpit: Cockpit, { id, alias, head, changedTests }: Task): void {
  confirm(cockpit, {
    title: `Accept ${alias}'s changed tests?`,
    text: `Its work is then held to these as they are now: ${someOf(changedTests?.files ?? [])}`,
    async proceed() {
      const outcome = await cockpit.client.request("task.accept", { task: id, commit: head ?? undefined });
      acknowledge(cockpit, outcome, acceptedLine(outcome.task));
    },
  });
}

/** Such as "2 comments and 1 finding". Empty if there are none. */
export function commentCounts(task: Task): string {
  const { comments } = reviewOf(task);
  const own = comments.filter(({ author }) => author === "person").length;
  const found = comments.length - own;
  return [own > 0 && plural(own, "comment"), found > 0 && plural(found, "finding")]
    .filter(Boolean)
    .join(" and ");
}

async function editComment(
  cockpit: Cockpit,
  position: Position,
  { id, author }: PlacedComment,
  text: string | null,
): Promise<void> {
  await cockpit.client.request("changes.edit", { task: position.task.id, id, text });
  await reloadComments(cockpit, position);
  if (text === null) hint(cockpit, author === "agent" ? "Dismissed the finding." : "Deleted the comment.");
}

function fateOf({ status, previous }: FileStat): string {
  if (status === "added") return "The file is deleted.";
  return `The file goes back to how it was before the task${previous === null ? "" : `, as ${previous}`}.`;
}

/** The first of the changed lines, one to a row. */
function previewLines(patch: string, { cols, rows }: Size): string[] {
  const lines = changedFiles(patch)
    .flatMap(({ hunks }) => hunks.flatMap((hunk) => hunk.lines))
    .filter(({ sign }) => sign === "+" || sign === "-");
  const room = Math.max(2, rows - ROWS_AROUND_PREVIEW);
  const shown = lines.length > room ? lines.slice(0, room - 1) : lines;
  return [
    ...shown.map(({ sign, text }) => shorten(`${sign} ${text.replaceAll("\t", "  ")}`, cols - 4)),
    ...(shown.length < lines.length
      ? [`… and ${plural(lines.length - shown.length, "more changed line")}`]
      : []),
  ];
}
