import { type Concern, concernsOf, type Level, LEVELS } from "./concerns.ts";
import { parseRule } from "./rules.ts";
import { bashParser } from "./shell/grammar.ts";
import { survey, type Survey } from "./survey.ts";

export interface Policy {
  mode: "strict" | "normal" | "auto";
  allow: string[];
  ask: string[];
  deny: string[];
}

export interface Verdict {
  decision: "allow" | "ask" | "deny";
  /** One plain sentence, for the person or the agent. */
  reason: string;
  /** The allow rules that answering "always" would save. Empty when no rule can safely stop the asking. */
  always: string[];
}

const DECISIONS: Record<Level, Record<Policy["mode"], Verdict["decision"]>> = {
  changes: { strict: "ask", normal: "allow", auto: "allow" },
  destroys: { strict: "ask", normal: "ask", auto: "allow" },
  guarded: { strict: "ask", normal: "ask", auto: "deny" },
  denied: { strict: "deny", normal: "deny", auto: "deny" },
};

/** A call is judged twice in a row: under the task's policy, and for whether it only reads. */
let last: { command: string; found: Survey } | undefined;

/** Decides whether a shell command may run. It runs nothing and looks at no file. */
export async function judgeCommand(command: string, policy: Policy): Promise<Verdict> {
  return verdictOn(await concernsAbout(command, policy), policy.mode);
}

export async function concernsAbout(command: string, { allow, ask, deny }: Policy): Promise<Concern[]> {
  const rules = { allow: allow.map(parseRule), ask: ask.map(parseRule), deny: deny.map(parseRule) };
  const parser = await bashParser();
  if (last?.command !== command) last = { command, found: survey(parser, command) };
  return concernsOf(last.found, rules);
}

export function verdictOn(concerns: Concern[], mode: Policy["mode"]): Verdict {
  const stopping = concerns
    .filter(({ level }) => DECISIONS[level][mode] !== "allow")
    .sort((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level));

  const [gravest] = stopping;
  if (!gravest) {
    const reason =
      concerns.length > 0
        ? "The command stays in the sandbox."
        : "The command only reads, or a rule allows it.";
    return { decision: "allow", reason, always: [] };
  }
  if (DECISIONS[gravest.level][mode] === "deny") {
    const why = gravest.level === "denied" ? "" : ", and auto mode refuses what it would have to ask about";
    return { decision: "deny", reason: `${gravest.cause}${why}.`, always: [] };
  }
  const suggested = stopping.map(({ rule }) => rule);
  const always = suggested.every((rule) => rule !== undefined) ? [...new Set(suggested)] : [];
  return { decision: "ask", reason: `${gravest.cause}.`, always };
}
