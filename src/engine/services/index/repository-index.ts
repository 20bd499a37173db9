import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../protocol/failure.ts";
import type { Found, Hit, IndexStatus } from "../../../protocol/commands/search.ts";
import { Git } from "../git/git.ts";
import { Database } from "./database.ts";
import { listCommit } from "./files/commit.ts";
import type { Listed } from "./files/source.ts";
import { repositoryMap } from "./graph/map.ts";
import { FEW_FILES, Indexer } from "./indexer.ts";
import { LiveCheckout } from "./live-checkout.ts";
import type { Commit, Questions } from "./questions.ts";
import { parseQuery } from "./rank/query.ts";
import { search } from "./rank/search.ts";
import type { Tree } from "./tree.ts";
import type { ModelChoice } from "./vectors/choice.ts";
import { Vectors } from "./vectors/vectors.ts";

const MAX_COMMITS = 8;
const UNUSED_MS = 14 * 24 * 3600_000;

interface Committed {
  files: Promise<Listed[]>;
  tree: Promise<Tree>;
  maps: Map<number, string>;
}

/** One repository's database, with the trees and vectors that are in use. */
export class RepositoryIndex {
  readonly #indexer: Indexer;
  readonly #checkout: LiveCheckout;
  /** The least recently used first. */
  readonly #commits = new Map<string, Committed>();
  #latest: Tree | undefined;
  #vectors: Vectors | undefined;
  #updates = 0;
  #failure: string | null = null;

  constructor(root: string, file: string) {
    this.#indexer = new Indexer(new Database(file));
    this.#checkout = new LiveCheckout(root, this.#indexer, () => this.#refresh());
  }

  async tree(at: Commit | null): Promise<Tree> {
    if (at) return this.#committed(at).tree;
    this.#updates++;
    try {
      const tree = await this.#checkout.current();
      this.#failure = null;
      return this.#used(tree);
    } catch (error) {
      this.#failure = messageOf(error);
      throw error;
    } finally {
      this.#updates--;
    }
  }

  async isNear(at: Commit): Promise<boolean> {
    return this.#indexer.missing(await this.#committed(at).files).length <= FEW_FILES;
  }

  async map({ at, room }: Questions["map"]): Promise<string> {
    const { tree: indexing, maps } = this.#committed(at);
    const tree = await indexing;
    const map = maps.get(room) ?? repositoryMap(tree, room);
    maps.set(room, map);
    return map;
  }

  async search({ at, query: text, limit, model }: Questions["search"]): Promise<Found<Hit>> {
    const [tree, query] = [await this.tree(at), parseQuery(text)];
    const vectors = this.#vectorsOf(model);
    const similar = await vectors?.similar(tree, query.title, text);
    const items = search(tree, query, similar ?? new Map<number, number>(), limit);
    if (similar) return { items, notices: [] };
    const { state = "off", reason, done, total } = vectors?.status(tree) ?? {};
    const why = {
      off: "vectors are turned off.",
      loading: "the embedding model is still loading.",
      filling: `vectors are still being made (${done ?? 0} of ${total ?? 0} files).`,
      ready: "the embeddings endpoint is slow.",
      waiting: "vectors are not started.",
      failed: reason ?? "",
    }[state];
    return { items, notices: [`Searched by keywords and the graph only: ${why}`] };
  }

  async status({ action, model }: Questions["status"]): Promise<IndexStatus> {
    if (action === "start") {
      this.#vectorsOf(model);
      this.#refresh();
    } else if (action) {
      const tree = await this.tree(null);
      await Promise.all([this.#vectorsOf(model, true)?.fill(tree), this.#checkout.watching]);
      this.#vectors?.checkDatabase();
    }
    const { remaining } = this.#indexer;
    const tree = this.#checkout.tree ?? this.#latest;
    const total = Math.max(this.#checkout.fileCount || (tree?.files.size ?? 0), this.#indexer.reading);
    const isBusy = remaining > 0 || (this.#updates > 0 && !this.#checkout.tree);
    const unstarted = {
      state: model ? "waiting" : "off",
      model: model?.name ?? null,
      reason: null,
      done: 0,
      total: 0,
    } as const;
    return {
      state: isBusy ? "indexing" : this.#failure ? "failed" : tree ? "ready" : "idle",
      reason: this.#failure,
      files: { done: total - remaining, total, skipped: tree && !isBusy ? total - tree.files.size : 0 },
      vectors: (model && tree && this.#vectors?.status(tree)) || unstarted,
    };
  }

  async close(): Promise<void> {
    this.#vectors?.stop();
    this.#indexer.database.sql.close();
    await this.#checkout.close();
  }

  /** A failure shows in the status, and the next question meets it again. */
  #refresh(): void {
    this.tree(null).then(
      (tree) => this.#vectors?.fill(tree),
      () => undefined,
    );
  }

  /** The first tree after a start says what is still in use. */
  #used(tree: Tree): Tree {
    if (!this.#latest) this.#indexer.prune(UNUSED_MS);
    return (this.#latest = tree);
  }

  #committed({ store, commit }: Commit): Committed {
    let committed = this.#commits.get(commit);
    if (!committed) {
      const files = listCommit(new Git(store), commit);
      const tree = files.then(async (listed) => this.#used(await this.#indexer.treeOf(listed, this.#latest)));
      tree.catch(() => this.#commits.delete(commit));
      committed = { files, tree, maps: new Map() };
    }
    this.#commits.delete(commit);
    this.#commits.set(commit, committed);
    for (const old of [...this.#commits.keys()].slice(0, -MAX_COMMITS)) this.#commits.delete(old);
    return committed;
  }

  #vectorsOf(model: ModelChoice | null, retry = false): Vectors | undefined {
    const known = this.#vectors;
    if (known && isDeepStrictEqual(known.choice, model) && !(retry ? known.hasFailed : known.isWorthRetrying))
      return known;
    known?.stop();
    return (this.#vectors = model ? new Vectors(this.#indexer.database, model) : undefined);
  }
}
