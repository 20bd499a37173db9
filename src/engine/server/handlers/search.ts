import { isAbsolute, relative } from "node:path";
import type { IndexStatus } from "../../../protocol/commands/search.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { IndexProcess, StoreCommit } from "../../services/index/client.ts";
import type { Connection, ServerHandlers } from "../connection.ts";

const DEFAULT_LIMIT = 10;

export const SEARCH_HANDLERS = {
  async search({ query, limit = DEFAULT_LIMIT, task }, connection) {
    const model = connection.engine.indexes.model(connection.caller.env);
    const [index, at] = await locate(connection, task);
    return index.ask("search", { at, query, limit, model });
  },

  async "graph.edges"({ task, ...question }, connection) {
    const [index, at] = await locate(connection, task);
    return index.ask("edges", { at, ...question });
  },

  async "graph.path"({ task, ...question }, connection) {
    const [index, at] = await locate(connection, task);
    return index.ask("path", { at, ...question });
  },

  async "graph.outline"({ task, path }, connection) {
    const [index, at] = await locate(connection, task);
    const inRepository = isAbsolute(path) ? relative(await findRoot(connection.caller.cwd), path) : path;
    return index.ask("outline", { at, path: inRepository });
  },

  async "index.status"({ action }, { engine: { indexes }, caller }): Promise<IndexStatus> {
    const [root, model] = [await findRoot(caller.cwd), indexes.model(caller.env)];
    // Do not load the index only to report its status.
    if (action || indexes.isLoaded(root))
      return indexes.of(root).ask("status", { action, model }, { briefly: !action });
    return {
      state: "idle",
      reason: null,
      files: { done: 0, total: 0, skipped: 0 },
      vectors: {
        state: model ? "waiting" : "off",
        model: model?.name ?? null,
        reason: null,
        done: 0,
        total: 0,
      },
    };
  },
} satisfies Partial<ServerHandlers>;

async function locate(connection: Connection, task?: string): Promise<[IndexProcess, StoreCommit | null]> {
  const { engine, caller } = connection;
  if (task === undefined) return [engine.indexes.of(await findRoot(caller.cwd)), null];
  const job = await connection.job(task);
  const at = { store: job.store.folder, commit: await job.workspace.latestCheckpoint() };
  return [engine.indexes.of(job.project.root), at];
}
