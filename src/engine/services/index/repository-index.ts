import { isDeepStrictEqual } from "node:util";
import type { Found, Hit, IndexStatus } from "../../../protocol/commands/search.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { getOrCompute } from "../../base/maps.ts";
import { Git } from "../git/git.ts";
import type { IndexMethod, IndexParams, IndexResults, ModelChoice, StoreCommit } from "./client.ts";
import { Database, needsRebuild, removeDatabase } from "./database.ts";
import { listCommit, type ListedFile } from "./files.ts";
import { edgesOf, outlineOf, pathBetween } from "./graph/call-graph.ts";
import { repositoryMap } from "./graph/repository-map.ts";
import { FEW_FILES, Indexer } from "./indexer.ts";
import { LiveCheckout } from "./live-checkout.ts";
import { parseQuery } from "./rank/query.ts";
import { search } from "./rank/search.ts";
import type { Tree } from "./tree.ts";
import { Vectors } from "./vectors.ts";

const HANDLERS: {
  [Name in IndexMethod]: (index: RepositoryIndex, params: IndexParams[Name]) => Promise<IndexResults[Name]>;
} = {
  search: (index, params) => index.search(params),
  edges: async (index, { at, direction, symbol }) => edgesOf(await index.tree(at), direction, symbol),
  path: async (index, { at, from, to }) => pathBetween(await index.tree(at), from, to),
  outline: async (index, { at, path }) => outlineOf(await index.tree(at), path),
  isNear: (index, { at }) => index.isNear(at),
  map: (index, params) => index.map(params),
  // Without vectors, so that a prompt does not depend on how many have been computed.
  matches: async (index, { at, query, limit }) =>
    search(await index.tree(at), parseQuery(query), new Map(), limit),
  status: (index, params) => index.status(params),
};

const NOTHING_FOUND =
  "Search matches whole words, and skips ignored, minified and huge files. Grep finds any text.";
const MAX_COMMITS = 8;
const UNUSED_MS = 14 * 24 * 3600_000;

interface CachedCommit {
  files: Promise<ListedFile[]>;
  tree: Promise<Tree>;
  maps: Map<number, string>;
}

/** Serves requests about one repository. An index holds only derived data, so a damaged one is rebuilt. */
export class IndexServer {
  private index: RepositoryIndex | undefined;

  constructor(
    private readonly root: string,
    private readonly file: string,
  ) {}

  async answer<Name extends IndexMethod>(
    method: Name,
    params: IndexParams[Name],
  ): Promise<IndexResults[Name]> {
    if ("action" in params && params.action === "rebuild") this.discard();
    let index: RepositoryIndex | undefined;
    try {
      index = this.open();
      return await HANDLERS[method](index, params);
    } catch (error) {
      // Another request may have found the damage first, and closed the database during this one.
      if (index === this.index) {
        if (!needsRebuild(error)) throw error;
        this.discard();
      }
      return HANDLERS[method](this.open(), params);
    }
  }

  async close(): Promise<void> {
    await this.index?.close();
  }

  private open(): RepositoryIndex {
    return (this.index ??= new RepositoryIndex(this.root, this.file));
  }

  private discard(): void {
    this.index?.close().catch(() => undefined);
    this.index = undefined;
    removeDatabase(this.file);
  }
}

/** One repository's database, with the trees and vectors that are in use. */
class RepositoryIndex {
  readonly #indexer: Indexer;
  readonly #checkout: LiveCheckout;
  /** The least recently used first. */
  readonly #commits = new Map<string, CachedCommit>();
  #latest: Tree | undefined;
  #vectors: Vectors | undefined;
  #updates = 0;
  #failure: string | null = null;

  constructor(root: string, file: string) {
    this.#indexer = new Indexer(new Database(file));
    this.#checkout = new LiveCheckout(root, this.#indexer, () => this.#refresh());
  }

  async tree(at: StoreCommit | null): Promise<Tree> {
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

  async isNear(at: StoreCommit): Promise<boolean> {
    return this.#indexer.missing(await this.#committed(at).files).length <= FEW_FILES;
  }

  async map({ at, room }: IndexParams["map"]): Promise<string> {
    const { tree: indexing, maps } = this.#committed(at);
    const tree = await indexing;
    return getOrCompute(maps, room, () => repositoryMap(tree, room));
  }

  async search({ at, query: text, limit, model }: IndexParams["search"]): Promise<Found<Hit>> {
    const [tree, query] = [await this.tree(at), parseQuery(text)];
    const vectors = this.#vectorsOf(model);
    const similar = await vectors?.similar(tree, query.title, text);
    const items = search(tree, query, similar ?? new Map<number, number>(), limit);
    const notices = items.length === 0 ? [NOTHING_FOUND] : [];
    if (similar) return { items, notices };
    const { state = "off", reason, done, total } = vectors?.status(tree) ?? {};
    const why = {
      off: "vectors are turned off.",
      loading: "the embedding model is still loading.",
      filling: `vectors are still being made (${done ?? 0} of ${total ?? 0} files).`,
      ready: "the embeddings endpoint is slow.",
      waiting: "vectors are not started.",
      failed: reason ?? "",
    }[state];
    return { items, notices: [...notices, `Searched by keywords and the graph only: ${why}`] };
  }

  async status({ action, model }: IndexParams["status"]): Promise<IndexStatus> {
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

  /** A failure is shown in the status, and the next request retries. */
  #refresh(): void {
    this.tree(null).then(
      (tree) => this.#vectors?.fill(tree),
      () => undefined,
    );
  }

  /** The first tree after a start shows which contents are still in use, so prune then. */
  #used(tree: Tree): Tree {
    if (!this.#latest) this.#indexer.prune(UNUSED_MS);
    return (this.#latest = tree);
  }

  #committed({ store, commit }: StoreCommit): CachedCommit {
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
