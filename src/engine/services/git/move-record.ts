import { existsSync, lstatSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { link, mkdir, readFile, rename, rm, rmdir, unlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { copyIndexFile } from "./checkout.ts";
import { asUtf8, parentFolders } from "./git.ts";
import { filesIn, occupantOf, onDisk, stampOf } from "./move-plan.ts";

/** `holder` is the mount point in the checkout, for a file on another file system than the git folder. */
const MovedFile = z.object({ file: z.string(), holder: z.string().nullable(), stamp: z.string().nullable() });
type MovedFile = z.infer<typeof MovedFile>;

const Steps = z.object({
  branch: z.string(),
  head: z.string().nullable(),
  target: z.string(),
  /** For the reflog. */
  reason: z.string().default("land"),
  /** An edited file holds uncommitted changes that git does not have. */
  leaving: z.array(MovedFile.extend({ isEdited: z.boolean().optional() })),
  folders: z.array(z.string()),
  arriving: z.array(MovedFile),
  emptied: z.array(z.string()),
  /** The files whose new index entry is not the target's, since it holds a staged edit, each with that entry. */
  staged: z.array(z.tuple([z.string(), z.string()])).default([]),
  /** The stamp of the new index. Null until all is ready, and until then no file of the person's has moved. */
  index: z.string().nullable(),
});
export type Steps = z.infer<typeof Steps>;

/**
 * A folder in the git folder that records one move of a checkout: its steps, the new files until they are moved
 * in, and the old files once they are moved out. Files only move by rename, so a rollback needs no disk space.
 * Every method that undoes or ends the move can be interrupted and repeated.
 */
export class MoveRecord {
  readonly index: string;

  constructor(
    private readonly root: string,
    readonly folder: string,
  ) {
    this.index = path.join(path.dirname(folder), "index");
  }

  at(name: "new" | "base" | "side" | "new-index" | "old-index" | "steps" | "undoing" | "draft"): string {
    return path.join(this.folder, name);
  }

  holderAt(holder: string): Buffer {
    return onDisk(this.root, `${holder}/.${path.basename(this.folder)}`);
  }

  oldFile({ holder }: MovedFile, n: number): Buffer {
    return this.held(holder, `old-${n}`);
  }

  newFile({ file, holder }: MovedFile, n: number): Buffer {
    return holder === null ? onDisk(this.at("new"), file) : this.held(holder, `new-${n}`);
  }

  private held(holder: string | null, name: string): Buffer {
    const folder = holder === null ? Buffer.from(this.folder) : this.holderAt(holder);
    return Buffer.concat([folder, Buffer.from(`/${name}`)]);
  }

  async write(steps: Steps): Promise<void> {
    await writeFile(this.at("draft"), JSON.stringify(steps), { flush: true });
    await rename(this.at("draft"), this.at("steps"));
  }

  read(): Steps | null {
    const file = [this.at("steps"), this.at("undoing")].find((each) => existsSync(each));
    return file === undefined ? null : Steps.parse(JSON.parse(readFileSync(file, "utf8")));
  }

  /** The files and the index are in place, and only the branch has yet to move. */
  isReadyToCommit(steps: Steps): boolean {
    return steps.index !== null && existsSync(this.at("steps")) && !existsSync(this.at("new-index"));
  }

  /** Takes git's own lock on the index. False if another has it. */
  lock(): boolean {
    try {
      writeFileSync(this.lockFile, path.basename(this.folder), { flag: "wx" });
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      // On a full disk the file is created, and then the write fails.
      if (error instanceof Error && "syscall" in error && error.syscall !== "open") unlinkSync(this.lockFile);
      throw error;
    }
  }

  async holdsLock(): Promise<boolean> {
    return (await readFile(this.lockFile, "utf8").catch(() => null)) === path.basename(this.folder);
  }

  private get lockFile(): string {
    return `${this.index}.lock`;
  }

  /** Moves the files, and then the index. Throws if a file has changed since the plan was made. */
  async apply({ leaving, folders, arriving }: Steps): Promise<void> {
    const root = this.root;
    const changed = (file: string): Error => new Error(`${asUtf8(file)} changed in the meantime`);
    for (const [n, moved] of leaving.entries()) {
      const { file, stamp } = moved;
      const isSame = stamp === null ? filesIn(root, file).next().done : stampAt(onDisk(root, file)) === stamp;
      if (!isSame) throw changed(file);
      await rename(onDisk(root, file), this.oldFile(moved, n)).catch(rethrowAs("replace", file));
    }
    for (const folder of folders) await mkdir(onDisk(root, folder)).catch(rethrowAs("make", folder));
    for (const [n, moved] of arriving.entries()) {
      if (occupantOf(root, moved.file)) throw changed(moved.file);
      await rename(this.newFile(moved, n), onDisk(root, moved.file)).catch(rethrowAs("write", moved.file));
    }
    // A save may have come just before the rename, or through a file that was open.
    for (const [n, moved] of leaving.entries())
      if (moved.stamp !== null && stampAt(this.oldFile(moved, n)) !== moved.stamp) throw changed(moved.file);
    if (existsSync(this.index))
      await link(this.index, this.at("old-index")).catch(() =>
        copyIndexFile(this.index, this.at("old-index")),
      );
    await rename(this.at("new-index"), this.index);
  }

  /**
   * Moves everything back, except `spared` and files that the person has changed since. Returns those. An edited
   * file whose place is taken goes beside it.
   */
  async undo(steps: Steps, spared = new Set<string>()): Promise<string[]> {
    if (steps.index === null) return [];
    const root = this.root;
    if (existsSync(this.at("steps"))) await rename(this.at("steps"), this.at("undoing"));
    if (stampAt(this.index) === steps.index)
      await (existsSync(this.at("old-index"))
        ? rename(this.at("old-index"), this.index)
        : unlink(this.index));

    const kept = new Set<string>();
    const replaced = new Set(steps.leaving.map(({ file }) => file));
    for (const [n, moved] of steps.arriving.entries()) {
      const { file, stamp } = moved;
      const found = occupantOf(root, file);
      if (found?.file !== file || stampAt(this.newFile(moved, n))) continue;
      if (stampOf(found.stats) === stamp && !spared.has(file))
        await unlink(onDisk(root, file)).catch(rethrowAs("remove", file));
      else if (!replaced.has(file) && !found.stats.isDirectory()) kept.add(file);
    }
    await this.removeIfEmpty(steps.folders.toReversed());
    for (const [n, moved] of [...steps.leaving.entries()].reverse()) {
      const { file } = moved;
      if (!stampAt(this.oldFile(moved, n))) continue;
      const isTaken = spared.has(file) || occupantOf(root, file) !== undefined;
      const place = isTaken ? `${file}.${path.basename(this.folder)}` : file;
      if (isTaken) kept.add(file);
      if (isTaken && !moved.isEdited) continue;
      await mkdir(onDisk(root, parentFolders(file).at(-1) ?? ""), { recursive: true });
      await rename(this.oldFile(moved, n), onDisk(root, place)).catch(rethrowAs("put back", file));
      if (isTaken) kept.add(place);
    }
    return [...kept].map(asUtf8);
  }

  /** Removes emptied folders. Call it after the branch has moved. */
  prune({ emptied }: Steps): Promise<void> {
    return this.removeIfEmpty(emptied);
  }

  private async removeIfEmpty(folders: string[]): Promise<void> {
    for (const folder of folders)
      if (occupantOf(this.root, folder)?.file === folder)
        await rmdir(onDisk(this.root, folder)).catch(() => undefined);
  }

  /** Releases the lock and deletes the record. */
  async discard(): Promise<void> {
    if (await this.holdsLock()) await unlink(this.lockFile);
    const { leaving = [], arriving = [] } = this.read() ?? {};
    for (const folder of holdersOf([...leaving, ...arriving]))
      await rm(this.holderAt(folder), { recursive: true, force: true });
    // Delete these first, or recovery would act on a half-deleted record.
    for (const name of ["steps", "undoing"] as const) await rm(this.at(name), { force: true });
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

export function stampAt(file: string | Buffer): string | undefined {
  const stats = lstatSync(file, { bigint: true, throwIfNoEntry: false });
  return stats && stampOf(stats);
}

export function holdersOf(places: MovedFile[]): Set<string> {
  return new Set(places.flatMap(({ holder }) => holder ?? []));
}

export function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** Rethrows with the checkout's path, since Node's message names the record's temporary files. */
export function rethrowAs(verb: string, file: string): (error: unknown) => never {
  return (error) => {
    const cause = /^E[A-Z]+: ([^,]+)/.exec(messageOf(error))?.[1] ?? messageOf(error);
    throw Object.assign(new Error(`cannot ${verb} ${asUtf8(file)}: ${cause}`), { code: codeOf(error) });
  };
}
