import { existsSync, lstatSync, readdirSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { link, mkdir, readFile, rename, rm, rmdir, unlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { copyIndexFile } from "./checkout.ts";
import { type Git, asUtf8 } from "./git.ts";
import { filesIn, foldersAbove, occupantOf, onDisk, stampOf } from "./move-plan.ts";

/** `holder` is a folder of the checkout, for a file on another file system than git's own folder. */
const Placed = z.object({ file: z.string(), holder: z.string().nullable(), stamp: z.string().nullable() });
type Placed = z.infer<typeof Placed>;

const Steps = z.object({
  branch: z.string(),
  head: z.string().nullable(),
  target: z.string(),
  leaving: z.array(Placed),
  folders: z.array(z.string()),
  arriving: z.array(Placed),
  emptied: z.array(z.string()),
  /** The stamp of the new index. Null until all is ready, and until then no file of the person's has moved. */
  index: z.string().nullable(),
});
export type Steps = z.infer<typeof Steps>;

export function stampAt(file: string | Buffer): string | undefined {
  const stats = lstatSync(file, { bigint: true, throwIfNoEntry: false });
  return stats && stampOf(stats);
}

/**
 * A folder inside git's own that holds one move of a checkout: its steps, the new files before they arrive, and the
 * old ones after they have left. Files only ever move by rename, so going back needs no space. Every method that
 * undoes or ends the move can be cut off and repeated.
 */
export class MoveRecord {
  readonly folder: string;
  readonly index: string;
  readonly #root: string;

  constructor(repo: Git, folder: string) {
    this.#root = repo.folder;
    this.folder = folder;
    this.index = path.join(path.dirname(folder), "index");
  }

  static allIn(repo: Git, gitFolder: string, prefix: string): MoveRecord[] {
    const names = readdirSync(gitFolder).filter((name) => name.startsWith(prefix));
    return names.map((name) => new MoveRecord(repo, path.join(gitFolder, name)));
  }

  at(name: "new" | "new-index" | "old-index" | "steps" | "undoing" | "draft"): string {
    return path.join(this.folder, name);
  }

  holderAt(holder: string): Buffer {
    return onDisk(this.#root, `${holder}/.${path.basename(this.folder)}`);
  }

  oldFile({ holder }: Placed, n: number): Buffer {
    return this.#held(holder, `old-${n}`);
  }

  newFile({ file, holder }: Placed, n: number): Buffer {
    return holder === null ? onDisk(this.at("new"), file) : this.#held(holder, `new-${n}`);
  }

  #held(holder: string | null, name: string): Buffer {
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
      writeFileSync(this.#lock, path.basename(this.folder), { flag: "wx" });
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      // A full disk has room for the name alone.
      if (error instanceof Error && "syscall" in error && error.syscall !== "open") unlinkSync(this.#lock);
      throw error;
    }
  }

  async holdsLock(): Promise<boolean> {
    return (await readFile(this.#lock, "utf8").catch(() => null)) === path.basename(this.folder);
  }

  get #lock(): string {
    return `${this.index}.lock`;
  }

  /** Moves the files, and then the index. A file that has changed since it was looked at stops this. */
  async apply({ leaving, folders, arriving }: Steps): Promise<void> {
    const root = this.#root;
    const changed = (file: string): Error => new Error(`${asUtf8(file)} changed in the meantime`);
    for (const [n, placed] of leaving.entries()) {
      const { file, stamp } = placed;
      const isSame = stamp === null ? filesIn(root, file).next().done : stampAt(onDisk(root, file)) === stamp;
      if (!isSame) throw changed(file);
      await rename(onDisk(root, file), this.oldFile(placed, n)).catch(cannot("replace", file));
    }
    for (const folder of folders) await mkdir(onDisk(root, folder)).catch(cannot("make", folder));
    for (const [n, placed] of arriving.entries()) {
      if (occupantOf(root, placed.file)) throw changed(placed.file);
      await rename(this.newFile(placed, n), onDisk(root, placed.file)).catch(cannot("write", placed.file));
    }
    if (existsSync(this.index))
      await link(this.index, this.at("old-index")).catch(() =>
        copyIndexFile(this.index, this.at("old-index")),
      );
    await rename(this.at("new-index"), this.index);
  }

  /** Puts back all that has moved, but for `spared` and for what the person has changed since. Returns those. */
  async undo(steps: Steps, spared = new Set<string>()): Promise<string[]> {
    if (steps.index === null) return [];
    const root = this.#root;
    if (existsSync(this.at("steps"))) await rename(this.at("steps"), this.at("undoing"));
    if (stampAt(this.index) === steps.index)
      await (existsSync(this.at("old-index"))
        ? rename(this.at("old-index"), this.index)
        : unlink(this.index));

    const kept = new Set<string>();
    const replaced = new Set(steps.leaving.map(({ file }) => file));
    for (const [n, placed] of steps.arriving.entries()) {
      const { file, stamp } = placed;
      const found = occupantOf(root, file);
      if (found?.file !== file || stampAt(this.newFile(placed, n))) continue;
      if (stampOf(found.stats) === stamp && !spared.has(file))
        await unlink(onDisk(root, file)).catch(cannot("remove", file));
      else if (!replaced.has(file) && !found.stats.isDirectory()) kept.add(file);
    }
    await this.#removeIfEmpty(steps.folders.toReversed());
    for (const [n, placed] of [...steps.leaving.entries()].reverse()) {
      const { file } = placed;
      if (!stampAt(this.oldFile(placed, n))) continue;
      if (spared.has(file) || occupantOf(root, file)) {
        kept.add(file);
        continue;
      }
      await mkdir(onDisk(root, foldersAbove(file).at(-1) ?? ""), { recursive: true });
      await rename(this.oldFile(placed, n), onDisk(root, file)).catch(cannot("put back", file));
    }
    return [...kept].map(asUtf8);
  }

  /** Once the branch has moved. */
  prune({ emptied }: Steps): Promise<void> {
    return this.#removeIfEmpty(emptied);
  }

  async #removeIfEmpty(folders: string[]): Promise<void> {
    for (const folder of folders)
      if (occupantOf(this.#root, folder)?.file === folder)
        await rmdir(onDisk(this.#root, folder)).catch(() => undefined);
  }

  /** Gives up the lock, and deletes all that the move still holds. */
  async discard(): Promise<void> {
    if (await this.holdsLock()) await unlink(this.#lock);
    const { leaving = [], arriving = [] } = this.read() ?? {};
    for (const folder of holdersOf([...leaving, ...arriving]))
      await rm(this.holderAt(folder), { recursive: true, force: true });
    // First, or a folder that is half deleted would tell of steps that were never taken.
    for (const name of ["steps", "undoing"] as const) await rm(this.at(name), { force: true });
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

export function holdersOf(places: Placed[]): Set<string> {
  return new Set(places.flatMap(({ holder }) => holder ?? []));
}

export function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** Node's message would name the files that are held here, which mean nothing to the person. */
export function cannot(verb: string, file: string): (error: unknown) => never {
  return (error) => {
    const cause = /^E[A-Z]+: ([^,]+)/.exec(messageOf(error))?.[1] ?? messageOf(error);
    throw Object.assign(new Error(`cannot ${verb} ${asUtf8(file)}: ${cause}`), { code: codeOf(error) });
  };
}
