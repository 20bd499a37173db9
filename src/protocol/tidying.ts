import { z } from "zod";
import type { TaskOutcome } from "./commands.ts";

const task = z.string();

export const TIDYING_COMMANDS = {
  /** With `undo`, puts the task back on the lists. */
  "task.archive": z.object({ task, undo: z.boolean().optional() }),
  /** Removes nothing if work would be lost, unless `force` is set. */
  "task.remove": z.object({ task, dryRun: z.boolean().optional(), force: z.boolean().optional() }),
  gc: z.object({ dryRun: z.boolean().optional() }),
};

export interface TidyingResults {
  "task.archive": TaskOutcome;
  "task.remove": Removal;
  gc: GcReport;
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
interface Sized {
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

/** Raw text, as are the lines below. */
export function removalLines({ deletes, stays, loses }: Removal): string[] {
  const parts = { Deleted: deletes, "Lost for good": loses, Kept: stays };
  return Object.entries(parts).flatMap(([label, items]) =>
    items.length > 0 ? `${label}: ${items.join("; ")}.` : [],
  );
}

export function gcLines({ dryRun, removed, kept, bytes }: GcReport): string[] {
  const sized = (item: Sized): string =>
    item.bytes === null ? item.what : `${item.what} (${sizeOf(item.bytes)})`;
  const total = `${dryRun ? "That would free" : "Freed"} ${sizeOf(bytes)}.`;
  return [
    ...removed.map((item) => `${dryRun ? "Would remove" : "Removed"} ${sized(item)}.`),
    ...kept.map((item) => `${dryRun ? "Would keep" : "Kept"} ${sized(item)}: ${item.reason}`),
    removed.length > 0 ? total : "There is nothing to free.",
  ];
}

function sizeOf(bytes: number): string {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} KB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
