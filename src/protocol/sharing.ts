import { z } from "zod";
import { plural } from "./text.ts";
import { ApprovalMode } from "./values.ts";
import type { ApprovalView, TaskView } from "./views.ts";

/** A path on the engine's machine, from the client's folder. So these commands are for local channels only. */
const file = z.string().regex(/^[^\0]+$/, "Name a file.");

export const SHARING_COMMANDS = {
  "task.export": z.object({
    task: z.string(),
    /** Left out: one named after the task's branch. */
    file: file.optional(),
    transcripts: z.boolean().optional(),
    overwrite: z.boolean().optional(),
    /** Exports commits even though they hold a known secret. */
    keepSecrets: z.boolean().optional(),
  }),
  "task.import": z.object({
    file,
    /** The person's own check, in place of the file's. */
    check: z.string().regex(/\S/, "The check is empty.").optional(),
    approvals: ApprovalMode.optional(),
  }),
};

export interface SharingResults {
  "task.export": ExportReport;
  "task.import": ImportReport;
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

export function taskFileName(branch: string): string {
  return `${branch.replace(/^pitwall./, "")}.pitwall.json`;
}

/** Raw text, as are the lines below. */
export function exportLines({
  task,
  file,
  bytes,
  commits,
  notes,
  subtasks,
  transcripts,
}: ExportReport): string[] {
  const parts = [
    plural(commits, "commit"),
    ...(subtasks > 0 ? [`a plan of ${plural(subtasks, "subtask")}`] : []),
    plural(notes, "note"),
    transcripts ? "transcripts" : "no transcripts",
  ];
  return [
    `${task} is in ${file} (${Math.ceil(bytes / 1000)} KB): ${parts.join(", ")}.`,
    "A teammate takes it over with `pitwall import FILE`, in their own clone.",
  ];
}

export function importLines({ task, from, instructions, approvals }: ImportReport): string[] {
  const quoted = (label: string, text: string): string[] => [
    `${label}:`,
    ...text.split("\n").map((line) => `  | ${line}`),
  ];
  return [
    `Imported as ${task.id}, from ${from}. Nothing has run. The agent will take these words as yours.`,
    ...quoted("Goal", task.goal),
    ...instructions.flatMap((instruction) => quoted("Instruction", instruction)),
    ...approvals.flatMap(({ id, kind, subject, detail }) =>
      quoted(
        `Their ${kind === "plan" ? "plan" : "check"} waits for \`pitwall approve ${id}\` or \`deny ${id}\``,
        detail ?? subject,
      ),
    ),
    `\`pitwall diff ${task.id}\` shows the work so far, and \`pitwall resume ${task.id}\` carries on.`,
  ];
}
