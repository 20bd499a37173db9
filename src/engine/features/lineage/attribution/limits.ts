import { MAX_FILE_BYTES } from "../../../services/git/patch.ts";

/** Lines of diff in one file, context and removed lines included. */
export const MAX_CHANGED_LINES = 50_000;
/** What is read of one delivery of a task's work, or of one commit that is asked about. */
export const MAX_RESULT = { files: 10_000, lines: 250_000, bytes: 32 * 2 ** 20 };
/** The longest file in which a rewritten commit's lines are looked for. */
export const MAX_MATCHED_LINES = 500_000;
export const MAX_WORKER_MB = 512;
export const MAX_WORKER_MINUTES = 2;

const figure = (count: number): string => count.toLocaleString("en-US");
const megabytes = (bytes: number): string => `${bytes / 2 ** 20} MB`;

/** Why a file's lines were not attributed. Each ends a sentence, and is stored as it stands. */
export const REASONS = {
  binary: "git takes the file for binary",
  size: `the file is over ${megabytes(MAX_FILE_BYTES)}`,
  length: `the file has over ${figure(MAX_MATCHED_LINES)} lines`,
  change: `the change to the file is over ${figure(MAX_CHANGED_LINES)} lines`,
  result: `the work as a whole is over ${figure(MAX_RESULT.files)} files, ${figure(MAX_RESULT.lines)} lines or ${megabytes(MAX_RESULT.bytes)}`,
  memory: `following the lines took over ${MAX_WORKER_MB} MB of memory`,
  time: `following the lines took over ${MAX_WORKER_MINUTES} minutes`,
};

/** Work on lines that was stopped at a limit. Its message is one of `REASONS`. */
export class OverLimit extends Error {}
