import { z } from "zod";
import type { PairedDifference } from "../eval-report.ts";
import type { Program } from "../hosted.ts";
import type { ProviderName } from "../providers.ts";
import { shortText } from "./lineage.ts";

// Commands about agent versions and their ratings.

export { DEFAULT_AGENT } from "../hosted.ts";

export const AGENT_COMMANDS = {
  "agents.list": z.object({}),
  /** A version is named by the start of its hash, or by an agent's name for its latest. */
  "agents.show": z.object({ version: shortText("version") }),
  "agents.diff": z.object({ a: shortText("version"), b: shortText("version") }),
  "agents.compare": z.object({ a: shortText("version"), b: shortText("version") }),

  /** What rating would cost. Without a task: the latest sessions that have no rating. */
  "review.estimate": z.object({
    task: z.string().optional(),
    limit: z.int().min(1).max(1000).optional(),
    model: shortText("model").optional(),
  }),
  /** Asks the model, and so costs money. */
  "review.rate": z.object({ session: z.string(), model: shortText("model") }),
  "review.list": z.object({}),
  /** How an eval would try a proposal against the current version. It runs and saves nothing. */
  "review.trial": z.object({ rating: shortText("rating") }),
  /** With the `digest` of a trial, it refuses to save anything but what that tried. */
  "review.decide": z.object({
    rating: shortText("rating"),
    accept: z.boolean(),
    digest: z.string().optional(),
  }),
};

export interface AgentResults {
  "agents.list": AgentsReport;
  "agents.show": { version: string; text: string };
  "agents.diff": { a: string; b: string; patch: string };
  "agents.compare": Comparison;
  "review.estimate": ReviewEstimate;
  "review.rate": Rating;
  "review.list": Rating[];
  /** The `agents` of an eval's request, or why there can be none. */
  "review.trial": { agents: { agent: string; instructions?: string }[]; digest: string } | { reason: string };
  /** `triedIn` is the run whose results count for the new version. */
  "review.decide": Rating & { agentVersion: string | null; triedIn: string | null };
}

export interface AgentEntry {
  name: string;
  scope: "project" | "personal" | "shipped" | null;
  file: string | null;
  description: string | null;
  /** What it runs: a shipped program, or `custom` for a command of its own. Null for the built-in loop. */
  program: Program["name"] | null;
  /** What a task gets with it here, unless another model is asked for. Null with a `problem`. */
  on: { provider: ProviderName; model: string } | null;
  /** Why the definition cannot be used. */
  problem: string | null;
}

export interface AgentsReport {
  agents: AgentEntry[];
  /** The newest first. */
  versions: { id: string; agent: string; model: string; at: string; sessions: number }[];
}

/** Each count is the sample size of the figures after it. A figure without a sample is null. */
export interface VersionFigures {
  version: string;
  agent: string;
  /** Finished tasks and subtasks whose last session ran on this version. */
  tasks: number;
  turnsPerTask: number | null;
  pricedTasks: number;
  usdPerTask: number | null;
  checkedTasks: number;
  verifiedRate: number | null;
  writtenLines: number;
  survivingRate: number | null;
  /** Files whose lines count in neither of those two. Null when counting the lines was itself past a limit. */
  unattributedFiles: number | null;
  ratings: number;
  /** Model-labelled, from 1 to 5. */
  score: number | null;
}

/** Two versions on the same cases of eval runs. */
export interface Experiment
  extends
    PairedDifference,
    Record<"a" | "b", { solved: number; usdPerCase: number | null; turnsPerCase: number }> {
  runs: string[];
}

export interface Comparison {
  /** These two are a record: each version had its own tasks. */
  a: VersionFigures;
  b: VersionFigures;
  experiment: Experiment | null;
}

export interface ReviewEstimate {
  model: string;
  sessions: { session: string; task: string; title: string }[];
  inputTokens: number;
  /** If every reply is as long as it may be. Null when the model's price is not known. */
  maxUsd: number | null;
}

export interface SessionFacts {
  outcome: string;
  verified: boolean;
  turns: number;
  checksPassed: number;
  checksFailed: number;
  retries: number;
  failedCalls: number;
  denials: number;
  usd: number | null;
  reverts: number;
  laterErrors: number;
}

export interface Rating {
  id: string;
  task: string;
  session: string;
  label: "model-labelled";
  model: string;
  usd: number | null;
  scores: Record<string, number>;
  summary: string;
  facts: SessionFacts;
  criticisms: { text: string; turns: number[] }[];
  proposal: {
    target: "instructions" | "skill" | "memory";
    reason: string;
    file: string;
    patch: string;
    state: "open" | "accepted" | "rejected";
  } | null;
  /** What the model said that could not be used, and why. */
  dropped: string[];
}
