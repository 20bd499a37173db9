import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, constants, fstatSync, openSync, readFileSync, realpathSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../../../protocol/failure.ts";
import { MAX_FILE_BYTES } from "./skip.ts";

/** A file to index: its content is the blob `hash` in the repository at `folder`, or else lies on disk under it. */
export interface Listed {
  path: string;
  /** Git's id for the content. */
  hash: string;
  folder: string;
  onDisk: boolean;
}

export function blobHash(bytes: Buffer): string {
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

/** Null unless it is a regular file of a size to index, with no symlink on the way to it from `root`. */
export function readPlainFile(root: string, file: string): Buffer | null {
  const whole = path.join(root, file);
  let descriptor: number | undefined;
  try {
    if (realpathSync.native(whole) !== whole) return null;
    descriptor = openSync(whole, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(descriptor) : null;
  } catch {
    return null;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Each file with its bytes, which are null if it is too large. One that no longer has its hash is left out. */
export async function* contentsOf(files: Listed[]): AsyncGenerator<[Listed, Buffer | null], undefined> {
  const inGit = new Map<string, Listed[]>();
  for (const file of files) {
    if (file.onDisk) {
      const bytes = readPlainFile(file.folder, file.path);
      if (bytes && blobHash(bytes) === file.hash) yield [file, bytes];
    } else if (!inGit.get(file.folder)?.push(file)) {
      inGit.set(file.folder, [file]);
    }
  }
  for (const [folder, blobs] of inGit) yield* blobsOf(folder, blobs);
}

async function* blobsOf(folder: string, files: Listed[]): AsyncGenerator<[Listed, Buffer | null]> {
  const git = spawn("git", ["-C", folder, "cat-file", "--batch", "--buffer"], {
    stdio: ["pipe", "pipe", "ignore"],
    env: { PATH: process.env.PATH, HOME: process.env.HOME, GIT_NO_LAZY_FETCH: "1" },
  });
  git.on("error", () => undefined);
  git.stdin.on("error", () => undefined).end(files.map(({ hash }) => `${hash}\n`).join(""));

  // Each answer is a line, `HASH blob SIZE` or `HASH missing`, and then that many bytes and a line end.
  let [pending, next, toDiscard] = [Buffer.alloc(0), 0, 0];
  try {
    for await (const part of git.stdout as AsyncIterable<Buffer>) {
      pending = Buffer.concat([pending, part.subarray(toDiscard)]);
      toDiscard = Math.max(0, toDiscard - part.length);
      for (let file, start; (file = files[next]) && (start = pending.indexOf("\n") + 1) > 0; next++) {
        const size = Number(pending.toString("latin1", 0, start).split(" ")[2] ?? -1);
        const end = start + size + 1;
        if (size > MAX_FILE_BYTES) toDiscard = Math.max(0, end - pending.length);
        else if (end > pending.length) break;
        if (size >= 0) yield [file, size > MAX_FILE_BYTES ? null : pending.subarray(start, end - 1)];
        pending = pending.subarray(end);
      }
    }
  } finally {
    git.kill();
  }
  if (next < files.length)
    throw new Failure("failed", `git could not read every file in ${folder}. \`git fsck\` may say why.`);
}
