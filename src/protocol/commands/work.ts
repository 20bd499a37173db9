import { z } from "zod";
import type { Comparison } from "../overlaps.ts";
import type { TrajectoryExport } from "../trajectory.ts";
import { ApprovalMode } from "../values.ts";
import type { ApprovalView, Drift, TaskOutcome, TaskView } from "../views.ts";

// Commands that move a task's work: to an editor, a newer base, a pull request or a task file, and into the archive.

const MAX_NAME_LENGTH = 250;
const task = z.string();
/** A path on the engine's machine, from the client's folder. So these commands are for local channels only. */
const file = z.string().regex(/^[^\0]+$/, "Name a file.");

export const WORK_COMMANDS = {
  /** Makes the task's worktree, or brings it up to date. */
  "editor.open": z.object({ task }),
  "editor.send": z.object({ task }),
  /** For each of the project's tasks that has yet to land, or for one. */
  "task.drift": z.object({ task: task.optional() }),
  /** For the tasks of every project, or for one. */
  "task.overlaps": z.object({ task: task.optional() }),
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

  "task.export": z.object({
    task,
    /** Left out: one named after the task's branch. */
    file: file.optional(),
    transcripts: z.boolean().optional(),
    overwrite: z.boolean().optional(),
    /** Exports commits even though they hold a known secret. */
    keepSecrets: z.boolean().optional(),
  }),
  /** `imageFolder` is where the caller will put images, from the trajectory's folder. Without it, they are left out. */
  "task.trajectory": z.object({ task, imageFolder: file.optional() }),
  "task.import": z.object({
    file,
    /** The person's own check, in place of the file's. */
    check: z.string().regex(/\S/, "The check is empty.").optional(),
    approvals: ApprovalMode.optional(),
    withSecrets: z.boolean().optional(),
  }),

  /** With `undo`, puts the task back on the lists. */
  "task.archive": z.object({ task, undo: z.boolean().optional() }),
  /** Removes nothing if work would be lost, unless `force` is set. */
  "task.remove": z.object({ task, dryRun: z.boolean().optional(), force: z.boolean().optional() }),
  gc: z.object({ dryRun: z.boolean().optional() }),
};

export interface WorkResults {
  "editor.open": TaskOutcome & { folder: string };
  "editor.send": TaskOutcome & { files: string[]; summary: string };
  /** By the task's global id. */
  "task.drift": Record<string, Drift>;
  /** By global id, for the tasks that have unlanded changes. */
  "task.overlaps": Record<string, Comparison>;
  "task.sync": TaskOutcome & { summary: string };
  "pull.open": TaskOutcome & { summary: string };
  "pull.review": TaskOutcome & { summary: string };
  "task.export": ExportReport;
  "task.trajectory": TrajectoryExport;
  "task.import": ImportReport;
  "task.archive": TaskOutcome;
  "task.remove": Removal;
  gc: GcReport;
}

export interface ExportReport {
  task: string;
  file: string;
  bytes: number;
  commits: number;
  notes: number;
  subtasks: number;
  transcripts: boolean;
  /** Commits that the teammate's clone must have. */
  needs: string[];
  notices: string[];
}

export interface ImportReport {
  task: TaskView;
  /** The name that the file gives. Nothing proves it. */
  from: string;
  instructions: string[];
  /** The file's check and plan, which count only once they are approved. */
  approvals: ApprovalView[];
  notices: string[];
}

export interface Removal {
  task: string;
  removed: boolean;
  deletes: string[];
  stays: string[];
  /** Work that is nowhere else. */
  loses: string[];
  notices: string[];
}

/** `bytes` is null for what could not be measured. */
export interface Sized {
  what: string;
  bytes: number | null;
}

export interface GcReport {
  dryRun: boolean;
  /** In a dry run, what would be removed. */
  removed: Sized[];
  kept: (Sized & { reason: string })[];
  /** Of all that is `removed`. */
  bytes: number;
}

export function refName(what: string): z.ZodString {
  return z
    .string()
    .trim()
    .regex(/^[^\0]+$/, `The ${what} is empty.`)
    .max(MAX_NAME_LENGTH, `The ${what} is over ${MAX_NAME_LENGTH} characters.`);
}

export function taskFileName(branch: string): string {
  return `${branch.replace(/^pitwall./, "")}.pitwall.json`;
}
