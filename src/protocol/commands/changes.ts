import { z } from "zod";
import { DiffLine, FileVersion, type ReviewComment, Sides } from "../changes.ts";
import type { TaskOutcome } from "../views.ts";

// Commands for reviewing a task's changes. Paths are from the repository's root, unless `fromCwd` is set.

export const MAX_COMMENT_LENGTH = 10_000;
const MAX_PATHS = 10_000;

const task = z.string();
const { path } = DiffLine.shape;
/** The diff that the person has before them, in which line numbers count. Left out: the task's as it is now. */
const seen = Sides.optional();
/** Paths are as typed in the client's folder. */
const fromCwd = z.boolean().optional();
const text = z
  .string()
  .regex(/\S/, "The comment is empty.")
  .max(MAX_COMMENT_LENGTH, `A comment has at most ${MAX_COMMENT_LENGTH} characters.`);
const tooMany = `Name at most ${MAX_PATHS} files at once, or their folder.`;

export const CHANGES_COMMANDS = {
  /** The open comments, each at its line in `seen`. */
  "changes.comments": z.object({ task, seen }),
  /** With a `line` of null, on the file as a whole. */
  "changes.comment": DiffLine.extend({ task, seen, fromCwd, line: DiffLine.shape.line.nullable(), text }),
  /** A `text` of null deletes a comment, or dismisses a finding. */
  "changes.edit": z.object({ task, id: z.int("A comment is named by its number."), text: text.nullable() }),
  /** Gives the agent the remark and every open comment and finding, as one message. Counts as a look. */
  "changes.send": z.object({ task, seen, remark: text.optional() }),
  "changes.mark": z.object({
    task,
    files: z.array(FileVersion).max(MAX_PATHS, tooMany),
    viewed: z.boolean(),
  }),
  /** The person has looked at these files. */
  "changes.look": z.object({ task, commit: Sides.shape.commit, base: Sides.shape.base }),
  /** Has a second agent read the diff. Answers at once, or with `wait` when it has finished. */
  "changes.opinion": z.object({ task, wait: z.boolean().optional() }),
  /** Takes files, folders and hunks out of the result. A hunk is named by any of its lines, at three lines of context. */
  "changes.drop": z.object({
    task,
    seen,
    fromCwd,
    paths: z.array(path).max(MAX_PATHS, tooMany).optional(),
    hunks: z.array(DiffLine).max(100, "Drop at most 100 hunks at once.").optional(),
    /** Only says what would go. */
    dryRun: z.boolean().optional(),
  }),
  /** Puts back what was last dropped. */
  "changes.restore": z.object({ task }),
};

export type DropRequest = z.infer<(typeof CHANGES_COMMANDS)["changes.drop"]>;

/** An outdated comment's line has changed or gone. Its `line` is then the nearest to where it was. */
export type PlacedComment = Omit<ReviewComment, "commit"> & { outdated: boolean };

/** `summary` is one sentence for the person. */
type Outcome = TaskOutcome & { summary: string };

export interface ChangesResults {
  /** In order of path and line. */
  "changes.comments": PlacedComment[];
  "changes.comment": PlacedComment;
  "changes.edit": null;
  "changes.send": Outcome;
  "changes.mark": null;
  "changes.look": null;
  "changes.opinion": Outcome;
  /** `patch` is what goes, cut for display. With `checking`, the task comes to rest again without its agent. */
  "changes.drop": Outcome & { checking: boolean; patch: string };
  "changes.restore": Outcome & { checking: boolean };
}
