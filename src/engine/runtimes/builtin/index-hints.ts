import { setTimeout as sleep } from "node:timers/promises";
import type { Hit } from "../../../protocol/commands/search.ts";
import { promptLimit } from "../../../protocol/models.ts";
import { hitLines } from "../../../protocol/present/reports.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Indexes, IndexMethod, IndexParams, IndexResults } from "../../services/index/client.ts";
import { grammarOf } from "../../services/index/syntax/facts.ts";
import { type Block, BYTES_PER_TOKEN, tagged } from "../../services/model/messages.ts";
import type { Services } from "../../services/services.ts";
import type { RuntimeContext } from "../runtime.ts";

const MAX_MAP_TOKENS = 2000;
const MAX_MATCHES = 8;
/** The most that a start waits, for both parts together, and only for an index that is nearly up to date. */
const MAX_WAIT_MS = 1000;
/** Tasks that start together all get the map or all go without, since they must share their prefix. */
const MAP_SHARED_MS = 10_000;
/** The index of so few files opens in a moment, so a task alone is no reason to keep it in memory. */
const SMALL_REPOSITORY = 1000;

/** The maps of tasks that have just started, by store, commit and size. */
export type RecentMaps = Map<string, Promise<string | null>>;

/** Each answer is null if the index fails. */
interface Queries {
  commit: string;
  isNear: Promise<boolean | null>;
  map: Promise<string | null>;
  matches: Promise<Hit[] | null>;
  /** Runs from when the start first needs a part. */
  deadline?: Promise<null>;
}

/** What the index adds to a task's first prompt: a map of the repository, and its best matches for the goal. */
export class IndexHints {
  private queries: Queries | undefined;

  constructor(
    private readonly context: RuntimeContext,
    private readonly services: Pick<Services, "secrets"> & { indexes: Indexes },
    private readonly recentMaps: RecentMaps,
  ) {}

  /** Asks about a new task's commit while its sandbox starts, and waits for nothing. */
  prefetch(): void {
    this.current();
  }

  async mapPart(): Promise<string[]> {
    const { store, task } = this.context;
    const key = [store.folder, task.base.commit, roomFor(task)].join();
    if (!this.recentMaps.has(key)) {
      const queries = this.current();
      this.recentMaps.set(key, inTime(queries, queries.map));
      setTimeout(() => this.recentMaps.delete(key), MAP_SHARED_MS).unref();
    }
    const map = await this.recentMaps.get(key);
    const heading =
      "A map of the repository's most used definitions. search, graph and outline know the rest:";
    return map ? [`${heading}\n\n${map}`] : [];
  }

  /** Only for a task's first session: later ones know better where the work is. */
  async matchesPart(): Promise<Block[]> {
    if (this.context.task.spent.turns > 0) return [];
    const queries = this.current();
    const hits = await inTime(queries, queries.matches);
    if (!hits?.length) return [];
    const text = `The index's best matches for the goal, which may be wrong:\n${hitLines(hits).join("\n")}`;
    return tagged("project", this.services.secrets.mask(text));
  }

  private current(): Queries {
    if (this.queries?.commit !== this.context.task.base.commit)
      this.queries = startQueries(this.context, this.services.indexes);
    return this.queries;
  }
}

function roomFor(task: Task): number {
  return Math.floor(BYTES_PER_TOKEN * Math.min(MAX_MAP_TOKENS, promptLimit(task.binding.model) / 50));
}

function startQueries({ project, root, store, task }: RuntimeContext, indexes: Indexes): Queries {
  const at = { store: store.folder, commit: task.base.commit };
  const room = roomFor(task);
  const listing = store.listObjects(["ls-tree", "-r", "-z", "--name-only", at.commit], at.commit);

  async function ask<Name extends IndexMethod>(
    topic: Name,
    question: IndexParams[Name],
  ): Promise<IndexResults[Name] | null> {
    try {
      const paths = await listing;
      // A commit with nothing to parse starts no index.
      if (!paths.some(grammarOf)) return null;
      const briefly = paths.length <= SMALL_REPOSITORY;
      return await indexes.of(project.root).ask(topic, question, { briefly });
    } catch {
      return null;
    }
  }

  // A goal may be no more than an issue's number.
  const query = [...(task.references?.issues ?? []).map(({ title }) => title), task.goal].join("\n");
  return {
    commit: at.commit,
    isNear: ask("isNear", { at }),
    map: root.projectPart ? Promise.resolve(null) : ask("map", { at, room }),
    matches: ask("matches", { at, query, limit: Math.min(MAX_MATCHES, Math.ceil(room / 400)) }),
  };
}

/** An answer that is there already comes first. None is waited for while the commit is being indexed. */
function inTime<Answer>(queries: Queries, answer: Promise<Answer | null>): Promise<Answer | null> {
  const deadline = (queries.deadline ??= sleep(MAX_WAIT_MS, null, { ref: false }));
  return Promise.race([answer, deadline, queries.isNear.then((isNear) => (isNear ? deadline : null))]);
}
