import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { KeyedMutex } from "../../base/locks.ts";
import { Git } from "./git.ts";
import { shownPatch } from "./patch.ts";

const imports = new KeyedMutex();

/** The engine's own bare repository for one project. Bases, checkpoints and results live here, each on a ref. */
export class Store extends Git {
  constructor(stateFolder: string, project: string) {
    super(path.join(stateFolder, "projects", project, "store.git"));
  }

  async create(objectFormat: string): Promise<void> {
    if (existsSync(this.folder)) return;
    // Made aside and moved into place, so that a crash never leaves half a repository.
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

  /** History is copied in by one caller at a time, since the first copy creates the store and a failed one removes it. */
  importing<Result>(work: () => Promise<Result>): Promise<Result> {
    return imports.run(this.folder, work);
  }

  /** Holds a commit on a ref that is named after it, so nothing the journal mentions is ever collected. */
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
    // git's own housekeeping clears away old `tmp_` files that a crash left here.
    const file = path.join(this.folder, "objects", `tmp_${randomUUID()}`);
    try {
      return await use(file);
    } finally {
      await rm(file, { force: true });
    }
  }
}

/** Copies a commit and its history between two repositories on the host, and moves no ref. */
export async function copyCommit(from: Git, to: Git, commit: string, ...flags: string[]): Promise<void> {
  const quietly = [
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--no-auto-gc",
  ];
  // Protocol 2 lets a commit be asked for by its id.
  const env = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "protocol.version",
    GIT_CONFIG_VALUE_0: "2",
    GIT_ALLOW_PROTOCOL: "file",
  };
  await to.run(["fetch", ...quietly, ...flags, from.folder, commit], { env });
}
