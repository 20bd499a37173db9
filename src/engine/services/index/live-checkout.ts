import { statSync } from "node:fs";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import type { FSWatcher } from "chokidar";
import { Mutex } from "../../base/locks.ts";
import { Git } from "../git/git.ts";
import { Checkout, isSkippedPath, type ListedFile } from "./files.ts";
import type { Indexer } from "./indexer.ts";
import type { Tree } from "./tree.ts";

/** An editor's save, or a switch of branch, is a burst of events. */
const DEBOUNCE_MS = 100;
/** Files may be written in a new folder before it is watched. */
const NEW_FOLDER_MS = 2000;
/** Some changes raise no event: those on a network drive, or to the person's global list of excludes. */
const TRUST_MS = 30_000;
/** These change what is tracked or ignored. They are in the git folder, which is not watched. */
const GIT_FILES = ["index", "info/exclude"];

/** The tree of the person's checkout, kept current. */
export class LiveCheckout {
  /** The latest tree, which may be stale. */
  tree: Tree | undefined;
  /** Resolves once changes are being watched for. */
  watching: Promise<void> | undefined;
  readonly #checkout: Checkout;
  readonly #indexer: Indexer;
  readonly #watcher: Watcher;
  #files = new Map<string, ListedFile>();
  readonly #updateLock = new Mutex();
  #timer: NodeJS.Timeout | undefined;

  constructor(root: string, indexer: Indexer, onChange: () => void) {
    this.#checkout = new Checkout(root);
    this.#indexer = indexer;
    this.#watcher = new Watcher(this.#checkout.root, () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(onChange, DEBOUNCE_MS);
    });
  }

  get fileCount(): number {
    return this.#files.size;
  }

  /** A tree with every change that was made before this call. */
  current(): Promise<Tree> {
    return this.#updateLock.run(() =>
      this.#update().catch((error: unknown) => {
        this.#watcher.distrust();
        throw error;
      }),
    );
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#watcher.close();
  }

  async #update(): Promise<Tree> {
    // Deliver the events that the kernel has already queued. Only the second yield is sure to follow a poll.
    await setImmediate();
    await setImmediate();
    const changed = this.#watcher.take();
    if (this.tree && changed?.length === 0) return this.tree;
    if (!changed || !this.#rehash(changed))
      this.#files = new Map((await this.#checkout.list()).map((file) => [file.path, file]));
    this.tree = await this.#indexer.treeOf([...this.#files.values()], this.tree);
    // Start watching only now, so that it slows neither the first indexing nor the reply that waits for this tree.
    this.watching ??= setImmediate().then(() => this.#watcher.start());
    return this.tree;
  }

  /** False unless all paths are edits to known files. Only git can say whether a new file is ignored. */
  #rehash(paths: string[]): boolean {
    return paths.every((path) => {
      const file = this.#files.has(path) && !path.endsWith(".gitignore") && this.#checkout.onDisk(path);
      return file && this.#files.set(path, file);
    });
  }
}

/** Watches a checkout's folders rather than each file, which is far cheaper, and the events still name the files. */
class Watcher {
  private watcher: FSWatcher | undefined;
  private changed = new Set<string>();
  private ignored = new Set<string>();
  /** Events from before this time may have been missed. */
  private unreliableUntil = Infinity;
  private lastScan = -Infinity;
  private gitFiles: string[] = [];
  private gitStamp = "";
  private reviewTimer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly root: string,
    private readonly onChange: () => void,
  ) {}

  /** Resolves once events can be relied on, or never will be. */
  async start(): Promise<void> {
    const args = GIT_FILES.flatMap((file) => ["--git-path", file]);
    const located = await new Git(this.root).ask(["rev-parse", ...args]);
    this.gitFiles = located?.split("\n").map((file) => path.resolve(this.root, file)) ?? [];
    this.gitStamp = stampOf(this.gitFiles);
    await this.readIgnored();
    const { watch } = await import("chokidar");
    if (this.isClosed) return;
    const relative = (file: string): string => path.relative(this.root, file);
    const watcher = (this.watcher = watch(this.root, {
      ignoreInitial: true,
      followSymlinks: false,
      ignorePermissionErrors: true,
      ignored: (file, stats) => stats?.isDirectory() === false || this.isIgnored(`${relative(file)}/`),
    }));
    let hasFailed = false;
    watcher.on("raw", (_event, name, details) => {
      const file = relative(path.resolve((details as { watchedPath: string }).watchedPath, name ?? "."));
      if (this.isIgnored(`${file}/`) || this.ignored.has(file)) return;
      this.changed.add(file);
      if (path.basename(file) === ".gitignore") void this.reviewIgnored();
      this.onChange();
    });
    watcher.on("addDir", () => {
      this.distrustBriefly();
      // It may be ignored build output, whose every event would cause a full scan.
      this.reviewTimer ??= setTimeout(() => void this.reviewIgnored(), NEW_FOLDER_MS / 4);
    });
    await new Promise<void>((resolve) => {
      watcher.once("ready", resolve).on("error", () => {
        // For example the kernel's limit on watches. Every request then does a full scan.
        hasFailed = true;
        this.unreliableUntil = Infinity;
        resolve();
      });
    });
    // Only inotify has an event queued by the time that the write returns.
    if (!(hasFailed as boolean) && process.platform === "linux") this.unreliableUntil = performance.now();
  }

  /** The paths that changed since the last call, or null when a full scan is needed. */
  take(): string[] | null {
    const gitStamp = stampOf(this.gitFiles);
    if (gitStamp !== this.gitStamp) void this.reviewIgnored();
    this.gitStamp = gitStamp;
    const [changed, now] = [[...this.changed], performance.now()];
    this.changed = new Set();
    if (this.lastScan >= this.unreliableUntil && now - this.lastScan < TRUST_MS) return changed;
    this.lastScan = now;
    return null;
  }

  /** Forces a full scan next time. */
  distrust(): void {
    this.lastScan = -Infinity;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.reviewTimer);
    await this.watcher?.close();
  }

  private distrustBriefly(): void {
    this.unreliableUntil = Math.max(this.unreliableUntil, performance.now() + NEW_FOLDER_MS);
  }

  /** Asks git again what it ignores, and watches the folders that it no longer does. */
  private async reviewIgnored(): Promise<void> {
    clearTimeout(this.reviewTimer);
    this.reviewTimer = undefined;
    this.distrustBriefly();
    const before = this.ignored;
    await this.readIgnored();
    this.distrustBriefly();
    const freed = [...before].filter((folder) => folder.endsWith("/") && !this.ignored.has(folder));
    if (!this.isClosed) void this.watcher?.add(freed.map((folder) => path.join(this.root, folder)));
  }

  private async readIgnored(): Promise<void> {
    const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    const listed = await new Git(this.root).list(args).catch(() => []);
    // Git also lists a folder that so far holds only ignored files, and then those. A new file there counts.
    const parents = new Set(listed.flatMap(foldersAbove));
    this.ignored = new Set(listed.filter((entry) => !parents.has(entry)));
  }

  private isIgnored(folder: string): boolean {
    const isListed = [folder, ...foldersAbove(folder)].some((one) => this.ignored.has(one));
    return isListed || /(^|\/)\.git\//.test(folder) || isSkippedPath(folder);
  }
}

/** `a/b/c/` and `a/b/c` both give `a/` and `a/b/`. */
function foldersAbove(entry: string): string[] {
  return [...entry.matchAll(/\/(?!$)/g)].map(({ index }) => entry.slice(0, index + 1));
}

function stampOf(files: string[]): string {
  return files
    .map((file) => statSync(file, { throwIfNoEntry: false }))
    .map((stats) => [stats?.ino, stats?.size, stats?.ctimeMs].join())
    .join(" ");
}
