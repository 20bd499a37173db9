import { setTimeout as sleep } from "node:timers/promises";
import type { Hit } from "../../../../protocol/commands/search.ts";
import { hitLines } from "../../../../protocol/present/reports.ts";
import type { IndexResults, IndexParams, IndexMethod } from "../../../services/index/client.ts";
import { grammarOf } from "../../../services/index/syntax/facts.ts";
import { type Block, tagged } from "../../../services/model/messages.ts";
import { BYTES_PER_TOKEN } from "../../../services/model/tokens.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { agentOf } from "../loop.ts";

// What the index adds to a task's first prompt. It is asked for when the task is created, and stored as sent.

const MAX_MAP_TOKENS = 2000;
const MAX_MATCHES = 8;
/** The most that a start waits, for both parts together, and only for an index that is all but current. */
const PATIENCE_MS = 1000;
/** Tasks that start together all get the map or all go without, since they must share their prefix. */
const TOGETHER_MS = 10_000;
/** The index of so few files opens in a moment, so a task alone is no reason to keep it in memory. */
const SMALL_REPOSITORY = 1000;

/** Each answer is null if the index fails. */
interface Opening {
  commit: string;
  isNear: Promise<boolean | null>;
  map: Promise<string | null>;
  matches: Promise<Hit[] | null>;
  /** Runs from when the start first needs a part. */
  patience?: Promise<null>;
}

const openings = new WeakMap<TaskHandle, Opening>();
const recentMaps = new Map<string, Promise<string | null>>();

function roomOf({ task }: TaskHandle): number {
  return Math.floor(BYTES_PER_TOKEN * Math.min(MAX_MAP_TOKENS, task.binding.model.maxContextTokens / 50));
}

function askForOpening(job: TaskHandle): Opening {
  const { project, root, store, task } = job;
  const { indexes } = agentOf(job).services;
  const at = { store: store.folder, commit: task.base.commit };
  const room = roomOf(job);
  const listing = store.list(["ls-tree", "-r", "-z", "--name-only", at.commit]);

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

  return {
    commit: at.commit,
    isNear: ask("isNear", { at }),
    map: root.projectPart ? Promise.resolve(null) : ask("map", { at, room }),
    matches: ask("matches", { at, query: task.goal, limit: Math.min(MAX_MATCHES, Math.ceil(room / 400)) }),
  };
}

function openingOf(job: TaskHandle): Opening {
  let opening = openings.get(job);
  if (opening?.commit !== job.task.base.commit) openings.set(job, (opening = askForOpening(job)));
  return opening;
}

/** An answer that is there already comes first. None is waited for while the commit is being indexed. */
function inTime<Answer>(opening: Opening, answer: Promise<Answer | null>): Promise<Answer | null> {
  const patience = (opening.patience ??= sleep(PATIENCE_MS, null, { ref: false }));
  return Promise.race([answer, patience, opening.isNear.then((isNear) => (isNear ? patience : null))]);
}

function mapOf(job: TaskHandle): Promise<string | null> {
  const key = [job.store.folder, job.task.base.commit, roomOf(job)].join();
  let map = recentMaps.get(key);
  if (!map) {
    const opening = openingOf(job);
    recentMaps.set(key, (map = inTime(opening, opening.map)));
    setTimeout(() => recentMaps.delete(key), TOGETHER_MS).unref();
  }
  return map;
}

/** Starts on a new task's commit, beside its sandbox, and waits for nothing. */
export function prepareIndex(job: TaskHandle): void {
  openingOf(job);
}

export async function mapPart(job: TaskHandle): Promise<string[]> {
  const map = await mapOf(job);
  return map
    ? [`A map of the repository's most used definitions. search, graph and outline know the rest:\n\n${map}`]
    : [];
}

/** Only for a task's first window: later ones know better where the work is. */
export async function matchesPart(job: TaskHandle): Promise<Block[]> {
  if (job.task.spent.turns > 0) return [];
  const opening = openingOf(job);
  const hits = await inTime(opening, opening.matches);
  if (!hits?.length) return [];
  const text = `The index's best matches for the goal, which may be wrong:\n${hitLines(hits).join("\n")}`;
  return tagged("project", job.secrets.mask(text));
}
