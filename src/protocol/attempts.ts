import { z } from "zod";
import { otherFindings } from "./changed-tests.ts";
import { agentNameOf } from "./hosted.ts";
import { modelOf, promptLimit } from "./models.ts";
import { childrenOf, rootOf } from "./plan.ts";
import type { Proof } from "./proof.ts";
import type { State, Task, TaskState } from "./state.ts";

// An attempt is a task of its own, with a `parent`. The parent holds the race, and takes over the one that is picked.

/** Each one's tests are run on every other, so the runs grow with the square of this. */
export const MAX_ATTEMPTS = 8;

/** How an attempt fares on another's new tests. */
export const Crossing = z.object({
  /**
   * `fails`: a test that the other's change makes pass. `breaks`: only tests that pass without either change.
   * `unfit`: they need a file or a name that only their author has.
   */
  outcome: z.enum(["passes", "fails", "breaks", "unfit", "unknown"]),
  failures: z.array(z.string()),
});
export type Crossing = z.infer<typeof Crossing>;

export const Evidence = z.object({
  /** `code` counts the lines added and removed outside tests. */
  size: z.object({ files: z.int(), added: z.int(), removed: z.int(), code: z.int() }),
  /** By the id of the tests' author. */
  against: z.record(z.string(), Crossing),
});
export type Evidence = z.infer<typeof Evidence>;

export interface Race {
  /** Their tasks. */
  attempts: string[];
  /** The first verified one stops the rest. */
  firstVerified: boolean;
  /** For the done ones, by id. Null until they are compared, and again once one goes back to work. */
  evidence: Record<string, Evidence> | null;
  /** The id of the one that is the task's result. */
  picked: string | null;
}

export interface AttemptView {
  /** Such as "2". */
  id: string;
  /** The id by which other commands reach it, such as `t3/2`. */
  task: string;
  agent: string;
  model: string;
  state: TaskState;
  reason: string | null;
  verified: boolean;
  picked: boolean;
  /** What its new tests do without its change. Like `size`, null until it is done and compared. */
  tests: Proof["verdict"] | null;
  /** `disputed`: it fails them, but their author fails tests that at least as many attempts pass. */
  against: Record<string, Omit<Crossing, "outcome"> & { outcome: Crossing["outcome"] | "disputed" }>;
  findings: string[];
  size: Evidence["size"] | null;
  usd: number | null;
}

/** What attempts are ordered by, the weightiest first. Less is better. */
export const CRITERIA = {
  standing: ({ state, size, verified }) => (state !== "done" ? 3 : size?.files === 0 ? 2 : verified ? 0 : 1),
  fails: (attempt) => authorsOf(attempt, "fails").length,
  tests: ({ tests }) => (tests === "fail" ? 0 : tests === "missing" ? 1 : 2),
  breaks: (attempt) => authorsOf(attempt, "breaks").length,
  findings: ({ findings, size }) => (size ? findings.length : 0),
  size: ({ size }) => size?.code ?? 0,
  cost: ({ usd, size }) => (size ? (usd ?? 0) : 0),
} satisfies Record<string, (attempt: AttemptView) => number>;

export type Criterion = keyof typeof CRITERIA;

/** The first criterion by which two attempts differ. */
export function separating(a: AttemptView, b: AttemptView): Criterion | undefined {
  return (Object.keys(CRITERIA) as Criterion[]).find((name) => CRITERIA[name](a) !== CRITERIA[name](b));
}

/** The ids of the attempts on whose tests this one has that outcome. */
export function authorsOf(
  { against }: AttemptView,
  outcome: AttemptView["against"][string]["outcome"],
): string[] {
  return Object.keys(against).filter((id) => against[id]?.outcome === outcome);
}

/** Best first. Empty for a task without attempts. */
export function attemptViews(state: State, root: Task): AttemptView[] {
  if (!root.race) return [];
  const { picked } = root.race;
  const evidence = root.race.evidence ?? {};
  const disputed = disputedAuthors(evidence);
  const views = childrenOf(state, root).map((task): AttemptView => {
    const id = task.subtask ?? "";
    const { size = null, against = {} } = evidence[id] ?? {};
    const crossings = Object.entries(against).map(([author, { outcome, failures }]) => [
      author,
      { outcome: outcome === "fails" && disputed.has(author) ? "disputed" : outcome, failures },
    ]);
    return {
      id,
      task: task.alias,
      agent: agentNameOf(task.binding),
      model: modelOf(task.binding.model, "coder").name,
      state: task.state,
      reason: task.reason,
      verified: task.state === "done" && task.verified,
      picked: id === picked,
      tests: (size && task.proof?.verdict) ?? null,
      against: Object.fromEntries(crossings) as AttemptView["against"],
      findings: otherFindings(task),
      size,
      usd: task.usage.usd,
    };
  });
  return views.sort((a, b) => {
    const criterion = separating(a, b);
    return criterion ? CRITERIA[criterion](a) - CRITERIA[criterion](b) : 0;
  });
}

/**
 * Tests can enshrine their author's mistake. Of two attempts that fail each other's tests, at least one has such
 * tests, so only those that more attempts pass are believed.
 */
function disputedAuthors(evidence: Record<string, Evidence>): Set<string> {
  const ids = Object.keys(evidence);
  const outcome = (id: string, author: string): string | undefined => evidence[id]?.against[author]?.outcome;
  const support = (author: string): number => ids.filter((id) => outcome(id, author) === "passes").length;
  const yields = (a: string, b: string): boolean =>
    outcome(a, b) === "fails" && outcome(b, a) === "fails" && support(b) >= support(a);
  return new Set(ids.filter((a) => ids.some((b) => yields(a, b))));
}

/** The guides and memory that the task's next window opens with, once they are frozen. Attempts share theirs, for the cache. */
export function frozenProjectPart(state: State, task: Task): string | null {
  const root = rootOf(state, task);
  if (!root.race || root === task) return root.projectPart;
  const isAlike = ({ binding, projectPart }: Task): boolean =>
    projectPart !== null &&
    !binding.agent?.program &&
    promptLimit(binding.model) === promptLimit(task.binding.model);
  return [task, ...childrenOf(state, root)].find(isAlike)?.projectPart ?? null;
}
