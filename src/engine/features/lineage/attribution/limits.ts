import { SKIP_REASONS } from "../../../services/git/diff.ts";

/** The longest file in which a rewritten commit's lines are looked for. */
export const MAX_MATCHED_LINES = 500_000;
export const MAX_WORKER_MB = 512;
export const MAX_WORKER_MINUTES = 2;

const figure = (count: number): string => count.toLocaleString("en-US");

/** Why a file's lines were not attributed. Each ends a sentence, and is stored as it stands. */
export const REASONS = {
  ...SKIP_REASONS,
  length: `the file has over ${figure(MAX_MATCHED_LINES)} lines`,
  memory: `following the lines took over ${MAX_WORKER_MB} MB of memory`,
  time: `following the lines took over ${MAX_WORKER_MINUTES} minutes`,
};

/** Work on lines that was stopped at a limit. Its message is one of `REASONS`. */
export class OverLimit extends Error {}
