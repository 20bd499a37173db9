// Messages for unexpected errors, and for a database that is full, damaged or from a newer release.
import { isInstallReplaced } from "../../assets.ts";
import { nativeModuleProblem } from "../../native-modules.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import type { Folders } from "../base/folders.ts";

export const UPGRADED =
  "pitwall was upgraded while its engine ran. The new one takes over once the engine is idle, or after `pitwall engine stop`.";

/** The message for an unexpected error, with its cause where that can be found. */
export function explainError(error: unknown, { state, log }: Folders): string {
  const known = toStorageFailure(error, `pitwall's store in ${state}`);
  if (known instanceof Failure) return known.message;
  return `pitwall met an error (${messageOf(error)}). ${isInstallReplaced() ? UPGRADED : `See ${log}.`}`;
}

/** Over a disk quota, SQLite reports only a failed write. */
export function isDiskFull(error: unknown): boolean {
  return /^(ENOSPC|EDQUOT|SQLITE_FULL|SQLITE_IOERR_(SHMSIZE|WRITE))$/.test(codeOf(error));
}

export function isDamage(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB|IOERR_SHORT_READ)/.test(codeOf(error));
}

export function diskFull(place: string): string {
  return `The disk that holds ${place} is full. Nothing that was recorded is lost. Free some space.`;
}

export function damaged(file: string, how: string): Failure {
  return new Failure(
    `${file} is damaged (${how}). Restore it from a backup, or run \`pitwall engine repair\`, which keeps the file and copies out all that can be read.`,
  );
}

export function fromNewerRelease(file: string, evidence: string): Failure {
  return new UsageError(
    `${file} was written by a newer pitwall (${evidence}). Upgrade pitwall. The file is untouched.`,
  );
}

/** Turns an SQLite or disk-full error into a Failure. Any other error is returned as it is. */
export function toStorageFailure(error: unknown, file: string): unknown {
  if (isDiskFull(error)) return new Failure(diskFull(file));
  if (isDamage(error)) return damaged(file, messageOf(error));
  if (!codeOf(error).startsWith("SQLITE_")) return nativeModuleFailure(error) ?? error;
  return new Failure(`Cannot use ${file}: ${messageOf(error)}. Check its disk and its permissions.`);
}

export function nativeModuleFailure(error: unknown): Failure | undefined {
  const problem = nativeModuleProblem(error);
  return problem === undefined ? undefined : new UsageError(problem);
}

function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}
