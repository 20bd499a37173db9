import { existsSync, lstatSync, realpathSync } from "node:fs";
import path from "node:path";
import { withoutUnsafeFilters } from "../../git/unsafe-commands.ts";
import { Git } from "../../git/git.ts";
import { isSkippedPath } from "./skip.ts";
import { blobHash, type Listed, readPlainFile } from "./source.ts";

/** A file this young may change again without its time showing it. */
const SETTLED_MS = 2000;

/** The files of a person's checkout as they are on disk, without those that git ignores. */
export class Checkout {
  readonly root: string;
  readonly #hashes = new Map<string, { stamp: string; hash: string | null }>();

  constructor(root: string) {
    this.root = realpathSync.native(root);
  }

  /** Git knows the hash of every file that has not changed, so only the others are read. */
  async list(prefix = ""): Promise<Listed[]> {
    const repo = new Git(path.join(this.root, prefix));
    const options = await withoutUnsafeFilters(repo);
    const [staged, changed] = await Promise.all([
      repo.list(["ls-files", "-z", "--stage", "-v"]),
      repo.list(["ls-files", "-z", "--modified", "--others", "--exclude-standard"], options),
    ]);
    const toRead = new Set(changed);
    const files: Listed[] = [];
    for (const entry of staged) {
      const [, tag, mode = "", hash = "", name = ""] = /^(.) (\d+) (\w+) \d\t(.*)$/s.exec(entry) ?? [];
      const file = prefix + name;
      if (mode === "160000" && existsSync(path.join(this.root, file, ".git"))) {
        for (const inner of await this.list(`${file}/`)) files.push(inner);
      } else if (tag !== "H") {
        // In a conflict, outside a sparse checkout or assumed unchanged: only the disk can say.
        toRead.add(name);
      } else if (mode.startsWith("100") && !toRead.has(name) && !isSkippedPath(file)) {
        files.push({ path: file, hash, folder: repo.folder, onDisk: false });
      }
    }
    return files.concat([...toRead].flatMap((name) => this.onDisk(prefix + name) ?? []));
  }

  /** Null for a file that is gone or is not to be indexed. */
  onDisk(file: string): Listed | null {
    const stamp = isSkippedPath(file) ? null : this.#stampOf(file);
    if (stamp === null) return null;
    let known = this.#hashes.get(file);
    if (!stamp || known?.stamp !== stamp) {
      const bytes = readPlainFile(this.root, file);
      this.#hashes.set(file, (known = { stamp, hash: bytes && blobHash(bytes) }));
    }
    return known.hash === null ? null : { path: file, hash: known.hash, folder: this.root, onDisk: true };
  }

  /** Changes when the file does. Empty while that cannot be relied on, and null without a file. */
  #stampOf(file: string): string | null {
    try {
      const { ino, size, ctimeMs } = lstatSync(path.join(this.root, file));
      return Date.now() - ctimeMs < SETTLED_MS ? "" : [ino, size, ctimeMs].join();
    } catch {
      return null;
    }
  }
}
