import { type Dirent, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import path from "node:path";
import { plainText } from "../../base/encoding.ts";

const MAX_BYTES = 16 * 1024 ** 2;
const MOST_FOLDERS = 2000;
const INSTALLED = /^(\..*|node_modules|vendor|venv|target)$/;

/** One folder of the person's checkout, for detection. A file that cannot be read counts as missing. */
export class ProjectFolder {
  constructor(
    private readonly root: string,
    /** From the repository's root; "." for the root itself. */
    readonly path = ".",
  ) {}

  has(name: string): boolean {
    return realPathWithin(this.root, this.nameOf(name)) !== null;
  }

  /** With LF line ends, whatever the file's encoding. */
  text(name: string): string | null {
    const file = realPathWithin(this.root, this.nameOf(name));
    if (file === null) return null;
    try {
      const stats = statSync(file);
      return stats.isFile() && stats.size <= MAX_BYTES ? plainText(readFileSync(file)) : null;
    } catch {
      return null;
    }
  }

  files(inner = "."): string[] {
    return this.entries(inner).flatMap((entry) => (entry.isDirectory() ? [] : [entry.name]));
  }

  folders(): ProjectFolder[] {
    return this.entries(".").flatMap((entry) =>
      entry.isDirectory() ? [new ProjectFolder(this.root, this.nameOf(entry.name))] : [],
    );
  }

  inner(name: string): ProjectFolder {
    return new ProjectFolder(this.root, this.nameOf(name));
  }

  /** Looks at any depth, nearest first, and gives up in a huge tree. `file` is from this folder. */
  someFile(isWanted: (file: string) => boolean): boolean {
    const queue = ["."];
    for (const folder of queue) {
      for (const entry of this.entries(folder)) {
        const file = path.posix.join(folder, entry.name);
        if (!entry.isDirectory()) {
          if (isWanted(file)) return true;
        } else if (queue.length < MOST_FOLDERS && !INSTALLED.test(entry.name)) queue.push(file);
      }
    }
    return false;
  }

  /** As far as `someFile` looks. */
  allFiles(): string[] {
    const files: string[] = [];
    this.someFile((file) => {
      files.push(file);
      return false;
    });
    return files;
  }

  /** A file's path from the repository's root. */
  nameOf(name: string): string {
    return path.posix.join(this.path, name);
  }

  /** Not those with a control character in their name, which would end a line of a pattern file or a message. */
  private entries(inner: string): Dirent[] {
    const name = this.nameOf(inner);
    const folder = name === "." ? this.root : realPathWithin(this.root, name);
    if (folder === null) return [];
    try {
      return readdirSync(folder, { withFileTypes: true })
        .filter((entry) => !/\p{Cc}/u.test(entry.name))
        .sort((a, b) => (a.name < b.name ? -1 : 1));
    } catch {
      return [];
    }
  }
}

/** Null when the file is missing, or a symlink leads out of `root`. */
export function realPathWithin(root: string, file: string): string | null {
  try {
    const real = realpathSync(path.join(root, file));
    return real.startsWith(path.join(realpathSync(root), path.sep)) ? real : null;
  } catch {
    return null;
  }
}
