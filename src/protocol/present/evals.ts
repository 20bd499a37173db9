// Evals in words: what a run will cost, each result as it comes, and the report.
import type { EvalEstimate } from "../commands/evals.ts";
import type { AgentFigures, EvalReport } from "../eval-report.ts";
import type { EvalResult, EvalSetup } from "../evals.ts";
import { dollars, plural, someOf, tableLines } from "../text.ts";
import { shortId } from "./lineage.ts";

const NOT_GRADED = ["broken", "unfinished", "ungraded"] as const;
const REASONS_SHOWN = 5;

export function agentLabel({
  agent,
  proposed,
}: Pick<EvalSetup["agents"][number], "agent" | "proposed">): string {
  return proposed ? `${agent} (proposed)` : agent;
}

export function evalEstimateLines(
  { run, cases, agents, spent, budget, notices }: EvalEstimate,
  { hasFlags = true } = {},
): string[] {
  const tasks = agents.reduce((sum, agent) => sum + agent.tasks, 0);
  if (tasks === 0)
    return [`${run} has given these cases to these agents. To pay for another run, add --again.`];
  const size = `${plural(cases, "case")} for ${plural(agents.length, "agent")}`;
  const rows = agents.map(({ agent, model, tasks: own, usd, sample }) => [
    `  ${agent}`,
    model,
    plural(own, "task"),
    usd === null
      ? "no earlier task to estimate from"
      : `about ${dollars(usd)}, from ${plural(sample, "earlier task")}`,
  ]);
  return [
    run === null
      ? `${size}:`
      : `This resumes ${run}, of ${size}, which has cost ${dollars(spent)}. Left to do:`,
    ...tableLines(rows),
    `The run stops when it has cost ${dollars(budget)}.${hasFlags ? " --budget changes that." : ""}`,
    ...notices,
  ];
}

export function evalResultLine(
  agent: string,
  { case: id, outcome, reason, task, usd, turns }: EvalResult,
): string {
  const facts = task ? ` (${task.alias}, ${dollars(usd)}, ${plural(turns, "turn")})` : "";
  return `${id} ${agent}: ${outcome}${facts}${reason === null ? "" : `. ${reason}`}`;
}

export function evalReportLines(report: EvalReport): string[] {
  const { run, file, cases, agents, comparisons } = report;
  const apart = NOT_GRADED.filter((outcome) => agents.some((agent) => agent[outcome] > 0));
  const rows = agents.map((agent) => [
    agentLabel(agent),
    versionOf(agent),
    agent.model,
    `${agent.solved} of ${agent.solved + agent.failed}`,
    ...apart.map((outcome) => String(agent[outcome])),
    dollars(agent.usd),
    String(agent.turns),
    agent.seconds < 120 ? `${Math.round(agent.seconds)} s` : `${Math.round(agent.seconds / 60)} min`,
  ]);
  const reasons = notGradedLines(report);
  return [
    `${run}: ${plural(cases, "case")} of ${file}`,
    "",
    ...tableLines([["agent", "version", "model", "solved", ...apart, "cost", "turns", "time"], ...rows]),
    ...comparisons.flatMap((comparison) => ["", ...differenceLines(report, comparison)]),
    ...(reasons.length > 0 ? ["", "Counted for no agent and against none:", ...reasons] : []),
  ];
}

export function differenceLines(
  { agents }: { agents: Pick<AgentFigures, "agent" | "proposed">[] },
  { a, b, pairs, onlyA, onlyB, difference, interval, better }: EvalReport["comparisons"][number],
): string[] {
  const [first = "", second = ""] = [agents[a], agents[b]].map((agent) => agent && agentLabel(agent));
  if (pairs === 0)
    return [`${second} against ${first}: no case was graded for both, so there are too few cases to tell.`];
  const points = (share: number): string => `${share > 0 ? "+" : ""}${Math.round(share * 100)}`;
  return [
    `${second} against ${first}: ${points(difference)} points (95% interval ${interval.map(points).join(" to ")}), on ${plural(pairs, "case")}.`,
    `Only ${second} solved ${onlyB}, and only ${first} ${onlyA}. ${
      better === null
        ? "There are too few cases to tell which is better."
        : `${better === "a" ? first : second} solves more.`
    }`,
  ];
}

function versionOf({ versions: [commonest, ...others] }: AgentFigures): string {
  if (commonest === undefined) return "-";
  return shortId(commonest) + (others.length > 0 ? ` +${others.length}` : "");
}

/** Cases that differ only in the log to look at share a line, with the first one's. */
function notGradedLines({ results }: EvalReport): string[] {
  const groups = new Map<string, { text: string; ids: Set<string> }>();
  for (const { case: id, outcome, reason } of results) {
    if (outcome === "solved" || outcome === "failed") continue;
    const text = `${outcome}. ${reason ?? ""}`;
    const key = text.replace(/\d+/g, "");
    groups.set(key, {
      text: groups.get(key)?.text ?? text,
      ids: (groups.get(key)?.ids ?? new Set<string>()).add(id),
    });
  }
  const lines = [...groups.values()].map(({ text, ids }) => `  ${someOf([...ids], 3)}: ${text}`);
  return lines.length > REASONS_SHOWN ? [...lines.slice(0, REASONS_SHOWN), "  --json has the rest."] : lines;
}
