import { statSync } from "node:fs";
import path from "node:path";
import { type FSWatcher, watch } from "chokidar";
import { Git } from "../../git/git.ts";
import { isSkippedPath } from "./skip.ts";

/** Files may be written in a new folder before it is watched. */
const NEW_FOLDER_MS = 2000;
/** Some changes raise no event: those on a network drive, or to the person's global list of excludes. */
const TRUST_MS = 30_000;
/** What is tracked or ignored changes with these, which lie in git's own folder and are not watched. */
const GIT_FILES = ["index", "info/exclude"];

/** Watches a checkout's folders, and not each file: a folder's events name its files, at a fraction of the cost. */
export class Watcher {
  readonly #root: string;
  readonly #onChange: () => void;
  #watcher: FSWatcher | undefined;
  #changed = new Set<string>();
  #ignored = new Set<string>();
  /** Events say nothing sure about the time before this. */
  #blindUntil = Infinity;
  #lastScan = -Infinity;
  #gitFiles: string[] = [];
  #gitStamp = "";
  #reviewTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(root: string, onChange: () => void) {
    this.#root = root;
    this.#onChange = onChange;
  }

  /** Resolves once events can be relied on, or never will be. */
  async start(): Promise<void> {
    const located = await new Git(this.#root).ask([
      "rev-parse",
      ...GIT_FILES.flatMap((file) => ["--git-path", file]),
    ]);
    this.#gitFiles = located?.split("\n").map((file) => path.resolve(this.#root, file)) ?? [];
    this.#gitStamp = stampOf(this.#gitFiles);
    await this.#readIgnored();
    if (this.#isClosed) return;
    const relative = (file: string): string => path.relative(this.#root, file);
    const watcher = (this.#watcher = watch(this.#root, {
      ignoreInitial: true,
      followSymlinks: false,
      ignorePermissionErrors: true,
      ignored: (file, stats) => stats?.isDirectory() === false || this.#isIgnored(`${relative(file)}/`),
    }));
    let hasFailed = false;
    watcher.on("raw", (_event, name, details) => {
      const file = relative(path.resolve((details as { watchedPath: string }).watchedPath, name ?? "."));
      if (this.#isIgnored(`${file}/`) || this.#ignored.has(file)) return;
      this.#changed.add(file);
      if (path.basename(file) === ".gitignore") void this.#reviewIgnored();
      this.#onChange();
    });
    watcher.on("addDir", () => {
      this.#blink();
      // It may be a build's output, whose events would each cost a look at the whole checkout.
      this.#reviewTimer ??= setTimeout(() => void this.#reviewIgnored(), NEW_FOLDER_MS / 4);
    });
    await new Promise<void>((resolve) => {
      watcher.once("ready", resolve).on("error", () => {
        // Such as the kernel's limit on watches. Every question then asks git.
        hasFailed = true;
        this.#blindUntil = Infinity;
        resolve();
      });
    });
    // Only inotify has an event queued by the time that the write returns.
    if (!(hasFailed as boolean) && process.platform === "linux") this.#blindUntil = performance.now();
  }

  /** The paths that changed since the last call, or null when everything must be looked at. */
  take(): string[] | null {
    const gitStamp = stampOf(this.#gitFiles);
    if (gitStamp !== this.#gitStamp) void this.#reviewIgnored();
    this.#gitStamp = gitStamp;
    const [changed, now] = [[...this.#changed], performance.now()];
    this.#changed = new Set();
    if (this.#lastScan >= this.#blindUntil && now - this.#lastScan < TRUST_MS) return changed;
    this.#lastScan = now;
    return null;
  }

  /** After a scan that failed. */
  distrust(): void {
    this.#lastScan = -Infinity;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#reviewTimer);
    await this.#watcher?.close();
  }

  #blink(): void {
    this.#blindUntil = Math.max(this.#blindUntil, performance.now() + NEW_FOLDER_MS);
  }

  /** Asks git again what it ignores, and watches the folders that it no longer does. */
  async #reviewIgnored(): Promise<void> {
    clearTimeout(this.#reviewTimer);
    this.#reviewTimer = undefined;
    this.#blink();
    const before = this.#ignored;
    await this.#readIgnored();
    this.#blink();
    const freed = [...before].filter((folder) => folder.endsWith("/") && !this.#ignored.has(folder));
    if (!this.#isClosed) void this.#watcher?.add(freed.map((folder) => path.join(this.#root, folder)));
  }

  async #readIgnored(): Promise<void> {
    const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    const listed = await new Git(this.#root).list(args).catch(() => []);
    // Git also lists a folder that so far holds only ignored files, and then those. A new file there counts.
    const holders = new Set(listed.flatMap(foldersAbove));
    this.#ignored = new Set(listed.filter((entry) => !holders.has(entry)));
  }

  #isIgnored(folder: string): boolean {
    const isListed = [folder, ...foldersAbove(folder)].some((one) => this.#ignored.has(one));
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
