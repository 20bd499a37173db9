import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { KeyedMutex } from "../../base/locks.ts";
import { Git } from "./git.ts";
import { shownPatch } from "./patch.ts";

export const QUIET_FETCH = [
  "--quiet",
  "--no-tags",
  "--no-write-fetch-head",
  "--no-recurse-submodules",
  "--no-auto-gc",
];

const imports = new KeyedMutex();

/** The engine's own bare repository for one project. Bases, checkpoints and results live here, each on a ref. */
export class Store extends Git {
  constructor(stateFolder: string, project: string) {
    super(path.join(stateFolder, "projects", project, "store.git"));
  }

  get objectsFolder(): string {
    return path.join(this.folder, "objects");
  }

  /** The commits whose parents it lacks, one on a line. */
  get shallowCommits(): string {
    const file = path.join(this.folder, "shallow");
    return existsSync(file) ? readFileSync(file, "utf8") : "";
  }

  async create(objectFormat: string): Promise<void> {
    if (existsSync(this.folder)) return;
    // Created under another name and then renamed, so that a crash never leaves half a repository.
    const draft = new Git(`${this.folder}.${randomUUID()}`);
    await mkdir(draft.folder, { recursive: true, mode: 0o700 });
    await draft.run(["init", "--quiet", "--bare", "--template=", `--object-format=${objectFormat}`]);
    const settings = {
      "core.hooksPath": "/dev/null",
      "core.fsync": "committed",
      "uploadpack.allowAnySHA1InWant": "true",
    };
    for (const setting of Object.entries(settings)) await draft.run(["config", ...setting]);
    await rename(draft.folder, this.folder);
  }

  /** Runs one import at a time, since the first one creates the store, and removes it if it fails. */
  importing<Result>(work: () => Promise<Result>): Promise<Result> {
    return imports.run(this.folder, work);
  }

  /** Puts a ref on the commit, so that git never collects one that the journal mentions. */
  async keep(
    task: string,
    kind: "base" | "checkpoints" | "results" | "edits",
    commit: string,
  ): Promise<void> {
    await this.run(["update-ref", `refs/tasks/${task}/${kind}/${commit}`, `${commit}^{commit}`]);
  }

  /** For reading, not for applying: a last line says if files are left out. */
  async patch(from: string, to: string): Promise<string> {
    const { patch, omitted } = await shownPatch(this, from, to);
    return omitted ? `${patch}[${omitted.length} more changed, too large or too many to show]\n` : patch;
  }

  /** Null when the commit has no regular file there. */
  async readFile(commit: string, file: string): Promise<string | null> {
    const entry = await this.run(["ls-tree", commit, "--", file]);
    return entry.startsWith("100") ? this.run(["cat-file", "blob", `${commit}:${file}`]) : null;
  }

  async withScratchFile<Result>(use: (file: string) => Promise<Result>): Promise<Result> {
    // `git gc` deletes old `tmp_` files that a crash left here.
    const file = path.join(this.objectsFolder, `tmp_${randomUUID()}`);
    try {
      return await use(file);
    } finally {
      await rm(file, { force: true });
    }
  }
}

/** Copies commits and their history between two repositories on the host, and moves no ref. */
export async function copyCommit(
  from: Git,
  to: Git,
  commits: string | string[],
  ...flags: string[]
): Promise<void> {
  // Protocol 2 lets a commit be asked for by its id.
  const env = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "protocol.version",
    GIT_CONFIG_VALUE_0: "2",
    GIT_ALLOW_PROTOCOL: "file",
  };
  await to.run(["fetch", ...QUIET_FETCH, ...flags, from.folder, ...[commits].flat()], { env });
}
