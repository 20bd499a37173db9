// What an eval run has shown: each agent's figures, and how each differs from the first on the cases that both had.
import type { EvalResult, EvalRun } from "./evals.ts";

const Z_95 = 1.959964;
const SIGNIFICANCE = 0.05;
const PRECISION = 1e-6;

export interface AgentFigures extends Record<EvalResult["outcome"], number> {
  agent: string;
  model: string;
  proposed: boolean;
  /** The commonest first. A repository's skills are part of a version, so it may differ from case to case. */
  versions: string[];
  /** These three are sums over all its cases. `usd` is null when a model's price is not known. */
  usd: number | null;
  turns: number;
  seconds: number;
}

export interface PairedDifference {
  /** Cases that were graded for both. */
  pairs: number;
  onlyA: number;
  onlyB: number;
  /** B's share of solved cases minus A's, and its 95% interval. */
  difference: number;
  interval: [low: number, high: number];
  /** Of McNemar's exact test. */
  p: number;
  /** Null: there are too few cases to tell. */
  better: "a" | "b" | null;
}

export interface EvalReport {
  run: string;
  file: string;
  cases: number;
  /** In the order given. */
  agents: AgentFigures[];
  /** `a` and `b` are places in `agents`. */
  comparisons: (PairedDifference & { a: number; b: number })[];
  results: EvalResult[];
  budget: number;
}

export function evalReport({ alias, file, cases, agents, results, usd }: EvalRun): EvalReport {
  const resultsOf = (agent: number): EvalResult[] => results.filter((result) => result.agent === agent);
  const places = new Map(cases.map((id, place) => [id, place]));
  const placeOf = (result: EvalResult): number => places.get(result.case) ?? 0;
  return {
    run: alias,
    file,
    cases: cases.length,
    agents: agents.map((agent, place) => ({ ...agent, ...figuresOf(resultsOf(place), cases.length) })),
    comparisons: agents.map((_, b) => ({ a: 0, b, ...compareResults(resultsOf(0), resultsOf(b)) })).slice(1),
    results: results.toSorted((a, b) => placeOf(a) - placeOf(b) || a.agent - b.agent),
    budget: usd,
  };
}

function figuresOf(results: EvalResult[], cases: number): Omit<AgentFigures, "agent" | "model" | "proposed"> {
  const count = (outcome: EvalResult["outcome"]): number =>
    results.filter((result) => result.outcome === outcome).length;
  const sum = (key: "usd" | "turns" | "seconds"): number =>
    results.reduce((total, result) => total + (result[key] ?? 0), 0);
  const versions = results.flatMap(({ version }) => version ?? []);
  const uses = (version: string): number => versions.filter((each) => each === version).length;
  return {
    versions: [...new Set(versions)].sort((a, b) => uses(b) - uses(a)),
    solved: count("solved"),
    failed: count("failed"),
    broken: count("broken"),
    ungraded: count("ungraded"),
    unfinished: count("unfinished") + cases - results.length,
    usd: results.some(({ usd }) => usd === null) ? null : sum("usd"),
    turns: sum("turns"),
    seconds: sum("seconds"),
  };
}

/** Pairs two agents' results by case. */
export function compareResults(a: EvalResult[], b: EvalResult[]): PairedDifference {
  const isGraded = ({ outcome }: EvalResult): boolean => outcome === "solved" || outcome === "failed";
  const first = new Map(a.filter(isGraded).map((result) => [result.case, result.outcome]));
  const paired = b.filter((result) => isGraded(result) && first.has(result.case));
  const differing = paired.filter((result) => result.outcome !== first.get(result.case));
  const onlyB = differing.filter(({ outcome }) => outcome === "solved").length;
  return pairedDifference(paired.length, differing.length - onlyB, onlyB);
}

export function pairedDifference(pairs: number, onlyA: number, onlyB: number): PairedDifference {
  const difference = pairs === 0 ? 0 : (onlyB - onlyA) / pairs;
  const end = (towards: number): number => {
    let [inside, outside] = [difference, towards];
    while (Math.abs(inside - outside) > PRECISION) {
      const middle = (inside + outside) / 2;
      if (isPlausible(pairs, onlyA, onlyB, middle)) inside = middle;
      else outside = middle;
    }
    return outside;
  };
  const p = signTest(Math.min(onlyA, onlyB), onlyA + onlyB);
  const better = p >= SIGNIFICANCE ? null : difference > 0 ? "b" : "a";
  return { pairs, onlyA, onlyB, difference, interval: [end(-1), end(1)], p, better };
}

/** Tango's score test of a true difference. Its interval keeps its coverage on few cases, where Wald's does not. */
function isPlausible(pairs: number, onlyA: number, onlyB: number, difference: number): boolean {
  if (pairs === 0) return true;
  // The likeliest chance that only A solves a case, given the difference, is the root of a quadratic.
  const linear = (2 * pairs - onlyB + onlyA) * difference - onlyA - onlyB;
  const constant = -onlyA * difference * (1 - difference);
  const chance = (Math.sqrt(Math.max(0, linear ** 2 - 8 * pairs * constant)) - linear) / (4 * pairs);
  const variance = pairs * (2 * chance + difference * (1 - difference));
  return (onlyB - onlyA - pairs * difference) ** 2 <= Z_95 ** 2 * variance;
}

/** The chance that a fair coin shows either side at most `fewer` times. In logarithms, since 2 ** -tosses underflows. */
function signTest(fewer: number, tosses: number): number {
  let [logChance, tail] = [-tosses * Math.LN2, 0];
  for (let heads = 0; heads <= fewer; heads++) {
    tail += Math.exp(logChance);
    logChance += Math.log((tosses - heads) / (heads + 1));
  }
  return Math.min(1, 2 * tail);
}
