import { z } from "zod";
import type { TaskOutcome } from "./commands.ts";
import type { Drift } from "./drift.ts";
import { Base, CommitId } from "./values.ts";

// Where a task's branch meets other people's work: the person's editor, a base that moves, a pull request.

/** Work from outside, in the engine's store, that joins the agent's between two of its steps. */
export const Incoming = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("base"), base: Base, name: z.string() }),
  z.object({
    kind: z.literal("edits"),
    source: z.enum(["editor", "pull request", "branch"]),
    from: CommitId,
    to: CommitId,
    /** The commit of the base branch that they bring along, as GitHub's "Update branch" does. */
    merged: CommitId.optional(),
  }),
]);
export type Incoming = z.infer<typeof Incoming>;

export const PullRequest = z.object({
  url: z.string(),
  host: z.string(),
  /** As `owner/name`. */
  repository: z.string(),
  number: z.int(),
  /** The git remote that holds its branch, which in a fork is not `repository`. */
  remote: z.string(),
  branch: z.string(),
});
export type PullRequest = z.infer<typeof PullRequest>;

const task = z.string();
const MAX_NAME_LENGTH = 250;

export function refName(what: string): z.ZodString {
  return z
    .string()
    .trim()
    .regex(/^[^\0]+$/, `The ${what} is empty.`)
    .max(MAX_NAME_LENGTH, `The ${what} is over ${MAX_NAME_LENGTH} characters.`);
}

export const BRANCH_COMMANDS = {
  /** Makes the task's worktree, or brings it up to date. */
  "editor.open": z.object({ task }),
  "editor.send": z.object({ task }),
  /** For each of the project's tasks that has yet to land, or for one. */
  "task.drift": z.object({ task: task.optional() }),
  "task.sync": z.object({ task, onto: refName("new base").optional() }),
  /** Pushes a done task, and opens its pull request if it has none. */
  "pull.open": z.object({
    task,
    branch: refName("branch's name").optional(),
    into: refName("branch to merge into").optional(),
    title: refName("title").optional(),
    draft: z.boolean().optional(),
    /** The person agrees to publish the uncommitted changes that the task started from. */
    includeUncommitted: z.boolean().optional(),
  }),
  /** Gives the agent the review. With `again`, also what it has been given before. */
  "pull.review": z.object({ task, again: z.boolean().optional() }),
};

export interface BranchResults {
  "editor.open": TaskOutcome & { folder: string };
  "editor.send": TaskOutcome & { files: string[]; summary: string };
  /** By the task's global id. */
  "task.drift": Record<string, Drift>;
  "task.sync": TaskOutcome & { summary: string };
  "pull.open": TaskOutcome & { summary: string };
  "pull.review": TaskOutcome & { summary: string };
}
