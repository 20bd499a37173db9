import { setImmediate as breathe } from "node:timers/promises";
import { Checkout } from "./files/checkout.ts";
import type { Listed } from "./files/source.ts";
import { Watcher } from "./files/watcher.ts";
import type { Indexer } from "./indexer.ts";
import type { Tree } from "./tree.ts";

/** An editor's save, or a switch of branch, is a burst of events. */
const SETTLE_MS = 100;

/** The tree of the person's checkout, kept current. */
export class LiveCheckout {
  /** The latest, which may be behind. */
  tree: Tree | undefined;
  /** Resolves once changes are being watched for. */
  watching: Promise<void> | undefined;
  readonly #checkout: Checkout;
  readonly #indexer: Indexer;
  readonly #watcher: Watcher;
  #files = new Map<string, Listed>();
  #turn: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(root: string, indexer: Indexer, onChange: () => void) {
    this.#checkout = new Checkout(root);
    this.#indexer = indexer;
    this.#watcher = new Watcher(this.#checkout.root, () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(onChange, SETTLE_MS);
    });
  }

  get fileCount(): number {
    return this.#files.size;
  }

  /** A tree with every change that was made before this call. */
  current(): Promise<Tree> {
    const updated = this.#turn.then(() => this.#update());
    this.#turn = updated.catch(() => this.#watcher.distrust());
    return updated;
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#watcher.close();
  }

  async #update(): Promise<Tree> {
    // Lets in the events that the kernel has already queued. Only the second is sure to come after a poll.
    await breathe();
    await breathe();
    const changed = this.#watcher.take();
    if (this.tree && changed?.length === 0) return this.tree;
    if (!changed || !this.#rehash(changed))
      this.#files = new Map((await this.#checkout.list()).map((file) => [file.path, file]));
    this.tree = await this.#indexer.treeOf([...this.#files.values()], this.tree);
    // Not sooner, since it would slow the first indexing down, and not before the answer that waits for this tree.
    this.watching ??= breathe().then(() => this.#watcher.start());
    return this.tree;
  }

  /** False unless all of them are edits to known files. Only git can say whether a new one is ignored. */
  #rehash(paths: string[]): boolean {
    return paths.every((path) => {
      const file = this.#files.has(path) && !path.endsWith(".gitignore") && this.#checkout.onDisk(path);
      return file && this.#files.set(path, file);
    });
  }
}
