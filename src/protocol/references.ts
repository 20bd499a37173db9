import { z } from "zod";
import { CommitId } from "./values.ts";

export const MAX_NAMED_BRANCHES = 20;
export const MAX_REPOSITORIES = 10;
export const MAX_ISSUES = 5;
export const MAX_ISSUE_LENGTH = 24_000;

/** All but `name` is text from strangers. */
export const Issue = z.object({
  /** `#12`, or `owner/name#12` for one of another repository. */
  name: z.string().regex(/^([\w.-]{1,100}\/[\w.-]{1,100})?#\d{1,10}$/),
  title: z.string().max(1000),
  /** Its description and comments, as they were when the task began. */
  text: z.string().max(2 * MAX_ISSUE_LENGTH),
});
export type Issue = z.infer<typeof Issue>;

/** Another repository of the person's, of which the agent gets a copy. */
export const Repository = z.object({
  /** Its folder's name in the workspace. */
  name: z.string(),
  /** On the engine's machine. The agent is never told. */
  root: z.string(),
  commit: CommitId,
});
export type Repository = z.infer<typeof Repository>;

/** What a task may read besides its own commit. */
export const References = z.object({
  /** The clone gets remote branches that nobody named. */
  remoteBranches: z.boolean().optional(),
  /** The full refs of the branches that the person named. */
  branches: z.array(z.string()).optional(),
  repositories: z.array(Repository).optional(),
  issues: z.array(Issue).optional(),
});
export type References = z.infer<typeof References>;
