import { startOfChanges } from "../../services/git/base.ts";
import { fileStats } from "../../services/git/diffstat.ts";
import { readableTrees } from "../../services/git/filter-records.ts";
import { filePatches } from "../../services/git/patch.ts";
import { changesOf, lookAtBranches } from "../../tasks/incoming/edits.ts";
import { lastLookTree } from "../../tasks/review/look.ts";
import type { ServerHandlers } from "../connection.ts";

// Commands that show a task's changes.

export const DIFF_HANDLERS = {
  async "diff.files"({ task: name, sinceLast }, connection) {
    const job = await connection.job(name);
    await lookAtBranches(connection.engine, [job.task]);
    const { store, task, root } = job;
    const { base: start, work } = await changesOf(job, () => job.workspace.latestCheckpoint());
    // Before the first look, everything is new.
    const base = (sinceLast ? await lastLookTree(job, start) : null) ?? start;
    // A subtask's own base holds the work of other agents.
    const files = await fileStats(store, ...(await readableTrees(store, base, work)), startOfChanges(root));
    return { task: task.alias, base, commit: work, files };
  },

  async "diff.patches"({ task, base, commit, files }, connection) {
    const { store } = await connection.job(task);
    return filePatches(store, ...(await readableTrees(store, base, commit)), files);
  },
} satisfies Partial<ServerHandlers>;
