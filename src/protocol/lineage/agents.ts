import { dollars, plural, tableLines } from "../text.ts";
import { field, minuteOf, shortId } from "./lines.ts";

// Reports on agent versions and their ratings, and their wording.

/** The agent of a task that names none. */
export const DEFAULT_AGENT = "default";

/** A comparison of fewer tasks than this says that it may be chance. */
const FEW_TASKS = 20;

export interface AgentsReport {
  agents: {
    name: string;
    scope: "project" | "personal" | null;
    file: string | null;
    description: string | null;
    /** Why the definition cannot be used. */
    problem: string | null;
  }[];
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

export interface Comparison {
  a: VersionFigures;
  b: VersionFigures;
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

export function agentsLines({ agents, versions }: AgentsReport): string[] {
  const defined = agents.map(({ name, scope, description, problem }) => [
    `  ${name}`,
    scope ?? "broken",
    problem ?? description ?? "",
  ]);
  const used = versions.map(({ id, agent, model, at, sessions }) => [
    `  ${shortId(id)}`,
    agent,
    model,
    minuteOf(at),
    plural(sessions, "session"),
  ]);
  return [
    "Agents",
    ...tableLines(defined),
    "Versions",
    ...(used.length > 0 ? tableLines(used) : ["  none yet"]),
  ];
}

export function comparisonLines({ a, b }: Comparison): string[] {
  const percent = (share: number): string => `${Math.round(share * 100)}%`;
  const tenths = (mean: number): string => mean.toFixed(1);
  const row = (
    label: string,
    format: (value: number) => string,
    pick: (figures: VersionFigures) => [number | null, number],
  ): string[] => [
    label,
    ...[a, b].map(pick).map(([value, n]) => `${value === null ? "-" : format(value)} (n=${n})`),
  ];
  return [
    ...tableLines([
      ["", ...[a, b].map(({ agent, version }) => `${agent} ${shortId(version)}`)],
      row("verified", percent, (one) => [one.verifiedRate, one.checkedTasks]),
      row("cost a task", dollars, (one) => [one.usdPerTask, one.pricedTasks]),
      row("turns a task", tenths, (one) => [one.turnsPerTask, one.tasks]),
      row("lines still in HEAD", percent, (one) => [one.survivingRate, one.writtenLines]),
      row("rating, model-labelled", tenths, (one) => [one.score, one.ratings]),
    ]),
    ...[a, b].flatMap(({ version, unattributedFiles: files }) => {
      if (files === null) return [`The lines of ${shortId(version)} are too many to count.`];
      const left = `The lines of ${shortId(version)} leave out ${plural(files, "file")} that could not be attributed. The view \`unattributed\` says why.`;
      return files > 0 ? [left] : [];
    }),
    ...(Math.min(a.tasks, b.tasks) < FEW_TASKS
      ? [`With fewer than ${FEW_TASKS} tasks on a side, a difference may well be chance.`]
      : []),
  ];
}

export function estimateLines({ model, sessions, inputTokens, maxUsd }: ReviewEstimate): string[] {
  if (sessions.length === 0) return ["No finished session is waiting for a rating."];
  const cost = maxUsd === null ? "at a price that is not known" : `for at most about ${dollars(maxUsd)}`;
  return [
    ...sessions.map(({ task, title, session }) => `  ${task}  ${title}  (session ${session.slice(0, 8)})`),
    `Rating ${plural(sessions.length, "session")} sends about ${inputTokens.toLocaleString("en-US")} tokens to ${model}, ${cost}.`,
  ];
}

function factsLine(facts: SessionFacts): string {
  return [
    `${facts.outcome}${facts.verified ? " and verified" : ""} in ${plural(facts.turns, "turn")}`,
    `checks ${facts.checksPassed} passed, ${facts.checksFailed} failed`,
    `${facts.retries} ${facts.retries === 1 ? "retry" : "retries"}`,
    plural(facts.failedCalls, "failed call"),
    plural(facts.denials, "denial"),
    dollars(facts.usd),
    plural(facts.reverts, "revert"),
    plural(facts.laterErrors, "later error"),
  ].join("; ");
}

export function ratingLines(rating: Rating): string[] {
  const { id, task, session, label, model, usd, scores, criticisms, proposal } = rating;
  const cited = criticisms.map(({ text, turns }) => `turn ${turns.join(", ")}: ${text}`);
  const marks = Object.entries(scores).map(([name, score]) => `${name} ${score}/5`);
  return [
    `${id}  ${task}, session ${session.slice(0, 8)}  ${label} by ${model}, ${dollars(usd)}`,
    ...field("scores", marks.join("  ")),
    ...field("facts", factsLine(rating.facts)),
    ...field("summary", rating.summary),
    ...field("faults", cited.join("\n")),
    ...field("left out", rating.dropped.join("\n")),
    ...field("proposal", proposal && `${proposal.reason}\n${proposal.patch.trimEnd()}`),
    ...field("", proposal && (proposal.state === "open" ? `pitwall review accept ${id}` : proposal.state)),
  ];
}

export function ratingsLines(ratings: Rating[]): string[] {
  if (ratings.length === 0) return ["No ratings yet. `pitwall review` makes some."];
  return ratings.flatMap((rating) => ["", ...ratingLines(rating)]).slice(1);
}

export function decisionLines({
  id,
  proposal,
  agentVersion,
}: Rating & { agentVersion: string | null }): string[] {
  if (agentVersion === null || !proposal) return [`Rejected ${id}.`];
  return [
    `Changed ${proposal.file}, which makes agent version ${shortId(agentVersion)}.`,
    ...(proposal.target === "skill" ? ["Tasks get a repository's skill once it is committed."] : []),
  ];
}
