// The programs that the engine keeps for hosted agents: a folder for each, which appears whole or not at all.
import { existsSync } from "node:fs";
import { mkdir, readdir, rename, stat, utimes } from "node:fs/promises";
import path from "node:path";
import type { Host } from "../../../sandbox/backend.ts";
import {
  makeRunRoot,
  programsFolder,
  removeAtomically,
  removeRunFolders,
} from "../../../sandbox/backends/folders.ts";
import { unlessAborted } from "../../../sandbox/unless-aborted.ts";

export interface Watcher {
  signal: AbortSignal;
  onProgress: (line: string) => void;
}

/** Fills `folder`, which is empty. `scratch` is for whatever else it needs, and is then removed. */
export type Fill = (folder: string, scratch: string, watcher: Watcher) => Promise<void>;

interface Making {
  done: Promise<void>;
  watchers: Set<Watcher>;
  stop: AbortController;
}

const byStateFolder = new Map<string, KeptPrograms>();

export function keptPrograms(stateFolder: string): KeptPrograms {
  const kept =
    byStateFolder.get(stateFolder) ?? new KeptPrograms({ folder: path.join(stateFolder, "sandboxes") });
  byStateFolder.set(stateFolder, kept);
  return kept;
}

export class KeptPrograms {
  private readonly making = new Map<string, Making>();
  private readonly holds = new Set<{ name: string }>();

  constructor(private readonly host: Pick<Host, "folder">) {}

  folderOf(name: string): string {
    return path.join(programsFolder(this.host), name);
  }

  /** Makes it unless it is there. Those who ask at the same time share the work, which stops when all have given up. */
  async keep(name: string, fill: Fill, watcher: Watcher): Promise<void> {
    watcher.signal.throwIfAborted();
    const now = new Date();
    if (existsSync(this.folderOf(name))) return utimes(this.folderOf(name), now, now);
    const making = this.making.get(name) ?? this.make(name, fill);
    making.watchers.add(watcher);
    try {
      await unlessAborted(making.done, watcher.signal);
    } finally {
      making.watchers.delete(watcher);
      if (making.watchers.size === 0) {
        this.making.delete(name);
        making.stop.abort();
      }
    }
  }

  /** Keeps it from being removed for that long. */
  hold(name: string, until: Promise<unknown>): void {
    const hold = { name };
    this.holds.add(hold);
    void until.then(() => this.holds.delete(hold));
  }

  /** Those that no sandbox has now, with the time of their last use. */
  async idle(): Promise<{ name: string; usedAt: number }[]> {
    const names = await readdir(programsFolder(this.host)).catch(() => []);
    const found = names.map(async (name) => {
      const stats = await stat(this.folderOf(name)).catch(() => null);
      return stats && !this.isHeld(name) ? [{ name, usedAt: stats.mtimeMs }] : [];
    });
    return (await Promise.all(found)).flat();
  }

  async remove(name: string): Promise<void> {
    if (!this.isHeld(name)) await removeAtomically(this.host, this.folderOf(name));
  }

  private isHeld(name: string): boolean {
    return [...this.holds].some((hold) => hold.name === name);
  }

  private make(name: string, fill: Fill): Making {
    const watchers = new Set<Watcher>();
    const stop = new AbortController();
    const onProgress = (line: string): void => watchers.forEach((watcher) => watcher.onProgress(line));
    const making = { watchers, stop, done: this.build(name, fill, { signal: stop.signal, onProgress }) };
    this.making.set(name, making);
    return making;
  }

  /** In a folder that no sandbox sees, and that the next engine removes if this one is killed. */
  private async build(name: string, fill: Fill, watcher: Watcher): Promise<void> {
    const root = await makeRunRoot(this.host);
    try {
      const [folder, scratch] = [path.join(root, "program"), path.join(root, "scratch")];
      await Promise.all(
        [folder, scratch, programsFolder(this.host)].map((it) => mkdir(it, { recursive: true })),
      );
      await fill(folder, scratch, watcher);
      watcher.signal.throwIfAborted();
      await rename(folder, this.folderOf(name));
    } finally {
      await removeRunFolders({ root });
    }
  }
}
