import { Failure, messageOf } from "../../../protocol/failure.ts";
import { nativeModuleFailure } from "./native-module.ts";

// What can go wrong with a file of the state folder, in words for the person.

function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** Over a quota, SQLite only knows that a write failed. */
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
    "failed",
    `${file} is damaged (${how}). Restore it from a backup, or run \`pitwall engine repair\`, which keeps the file and copies out all that can be read.`,
  );
}

export function fromNewerRelease(file: string, sign: string): Failure {
  return new Failure(
    "usage",
    `${file} was written by a newer pitwall (${sign}). Upgrade pitwall. The file is untouched.`,
  );
}

/** The Failure for an error of SQLite's or of a full disk. Any other error is returned as it is. */
export function explained(error: unknown, file: string): unknown {
  if (isDiskFull(error)) return new Failure("failed", diskFull(file));
  if (isDamage(error)) return damaged(file, messageOf(error));
  if (!codeOf(error).startsWith("SQLITE_")) return nativeModuleFailure(error) ?? error;
  return new Failure(
    "failed",
    `Cannot use ${file}: ${messageOf(error)}. Check its disk and its permissions.`,
  );
}
