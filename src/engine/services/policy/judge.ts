// Decides whether a command, an MCP call or typed input is allowed, denied or needs approval. Each is reduced to a
// list of risks, and the approval mode maps the worst one to a decision.
import type { ApprovalMode } from "../../../protocol/values.ts";
import { analyzeCommand, type CommandAnalysis, type Invocation } from "./analyze.ts";
import { isDestructive } from "./destructive.ts";
import { isReadOnly } from "./read-only.ts";
import { writesRemotely } from "./remote-writes.ts";
import { matchesExactly, matchLoosely, parseRule, type Rule, suggestRule } from "./rules.ts";
import { bashParser } from "./shell/parse.ts";
import { decodeEscapes, display, isLiteral, programName, WILDCARD } from "./shell/words.ts";
import { SHELLS } from "./wrappers.ts";

/** From least to most severe. */
export const LEVELS = ["changes", "destroys", "guarded", "denied"] as const;

const DECISIONS: Record<Level, Record<Policy["mode"], Verdict["decision"]>> = {
  changes: { strict: "ask", "accept-edits": "ask", normal: "allow", auto: "allow" },
  destroys: { strict: "ask", "accept-edits": "ask", normal: "ask", auto: "allow" },
  guarded: { strict: "ask", "accept-edits": "ask", normal: "ask", auto: "deny" },
  denied: { strict: "deny", "accept-edits": "deny", normal: "deny", auto: "deny" },
};

/** The last analysis. Each call is judged twice: by the task's policy, and for whether it is read-only. */
let last: { command: string; found: CommandAnalysis } | undefined;

/** How many words a deny rule may span in text that could not be parsed. */
const MAX_UNPARSED_RULE_WORDS = 16;
/** How many of the latest inputs are tried as the start of a command. */
const STARTS_TRIED = 12;
const HISTORY_EXPANSION = /![^\s=(]|^\^/m;
const RECALLS_HISTORY: Risk = {
  level: "guarded",
  cause: "The text may recall an earlier line from the shell's history, which cannot be judged",
};

export interface Policy {
  mode: ApprovalMode;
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

type Rules = Record<"allow" | "ask" | "deny", Rule[]>;

export type Level = (typeof LEVELS)[number];

/** A reason for at least one approval mode to ask or deny. */
export interface Risk {
  level: Level;
  /** A sentence without its full stop. */
  cause: string;
  /** The allow rule that would remove this risk. */
  rule?: string | undefined;
  /** Nothing risky was found, but the command could not be analyzed well enough to rule it out. */
  isUncertain?: boolean;
}

/** A call of an MCP server's tool, with what the server says of that tool. */
export interface ServerCall {
  /** `mcp__SERVER__TOOL`. */
  name: string;
  /** `mcp__SERVER`. As a rule, it matches all tools of the server. */
  server: string;
  inSandbox: boolean;
  readOnly: boolean;
  destructive: boolean;
}

/** Decides whether a shell command may run, from its text alone. */
export async function judgeCommand(command: string, policy: Policy): Promise<Verdict> {
  return verdictFor(await commandRisks(command, policy), policy.mode);
}

/** Judges an MCP call by the same rules and modes as a command. Rules match the tool's name, never its input. */
export function judgeServerCall(call: ServerCall, policy: Policy): Verdict {
  const risk = serverCallRisk(call, policy);
  return verdictFor(risk ? [risk] : [], policy.mode);
}

/**
 * Decides whether keys may be typed into a running program, after the `earlier` ones. Any program may pass its
 * input to a shell, so the text is always analyzed as bash. But only for a shell does unparsable text count as a
 * risk.
 */
export async function judgeTyping(
  keys: string,
  { typed: earlier, program }: { typed: string[]; program: string | null },
  policy: Policy,
): Promise<Verdict> {
  const text = asText(keys);
  const isShell = program === null || SHELLS.includes(program);
  const risks: Risk[] = [];
  for (const before of possibleStarts(earlier.map(asText))) {
    risks.push(...(await addedRisks(before, text, policy)));
  }
  const line = (earlier.map(asText).join("").split("\n").at(-1) ?? "") + text;
  if (isShell && HISTORY_EXPANSION.test(line) && policy.deny.length + policy.ask.length > 0)
    risks.push(RECALLS_HISTORY);
  const counted = risks.filter(({ isUncertain }) => isShell || !isUncertain);
  // An allow rule for an answer such as `y` would mean nothing.
  return { ...verdictFor(counted, policy.mode), always: [] };
}

export async function commandRisks(command: string, { allow, ask, deny }: Policy): Promise<Risk[]> {
  const rules = { allow: allow.map(parseRule), ask: ask.map(parseRule), deny: deny.map(parseRule) };
  const parser = await bashParser();
  if (last?.command !== command) last = { command, found: analyzeCommand(parser, command) };
  const { invocations, writes, stateChanges, unparsable } = last.found;
  return [
    ...invocations.flatMap(
      (invocation) => ruleRisk(invocation, rules) ?? builtInRisk(invocation, rules.allow) ?? [],
    ),
    ...writes.map(writeRisk),
    ...stateChanges.map((text): Risk => ({
      level: "changes",
      cause: `${display([text])} can change the shell's state`,
    })),
    ...unparsable.map((script) => unparsableRisk(script, rules.deny)),
  ];
}

export function verdictFor(risks: Risk[], mode: Policy["mode"]): Verdict {
  const blocking = risks
    .filter(({ level }) => DECISIONS[level][mode] !== "allow")
    .sort((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level));

  const [worst] = blocking;
  if (!worst) {
    const reason =
      risks.length > 0 ? "The command stays in the sandbox." : "The command only reads, or a rule allows it.";
    return { decision: "allow", reason, always: [] };
  }
  if (DECISIONS[worst.level][mode] === "deny") {
    const why = worst.level === "denied" ? "" : ", and auto mode refuses what it would have to ask about";
    return { decision: "deny", reason: `${worst.cause}${why}.`, always: [] };
  }
  const suggested = blocking.map(({ rule }) => rule);
  const always = suggested.every((rule) => rule !== undefined) ? [...new Set(suggested)] : [];
  return { decision: "ask", reason: `${worst.cause}.`, always };
}

export function ruleFor(
  rules: string[],
  { name, server }: Pick<ServerCall, "name" | "server">,
): string | undefined {
  return rules.find((rule) => [name, server].some((word) => matchesExactly(parseRule(rule), [word])));
}

function ruleRisk({ words }: Invocation, { ask, deny }: Rules): Risk | undefined {
  if (words.length === 0) return undefined;
  const about = (level: Level, detail: string): Risk => ({ level, cause: `${display(words)} ${detail}` });

  const denied = deny.find((rule) => matchLoosely(rule, words) === "yes");
  if (denied) return about("denied", `matches the deny rule ${display([denied.text])}`);
  const asked = ask.find((rule) => matchLoosely(rule, words) === "yes");
  if (asked) return about("guarded", `matches the ask rule ${display([asked.text])}`);

  const isHidden = !isLiteral(programName(words[0] ?? ""));
  const possible = [...deny, ...ask]
    // Rules for MCP tools never match a command.
    .filter(({ text }) => !text.startsWith("mcp__"))
    .find((rule) => isHidden || matchLoosely(rule, words) === "maybe");
  if (!possible) return undefined;
  const detail = `is only known when it runs, and could match the rule ${display([possible.text])}`;
  return { ...about("guarded", detail), isUncertain: true };
}

function builtInRisk(invocation: Invocation, allow: Rule[]): Risk | undefined {
  if (isAllowed(invocation, allow)) return undefined;
  const { assignments, words, guessed } = invocation;
  const about = (level: Level, detail: string): Risk => ({
    level,
    cause: `${display([...assignments, ...words])} ${detail}`,
    rule: guessed ? undefined : suggestRule(invocation),
  });

  if (writesRemotely(invocation)) return about("guarded", "publishes or writes to a remote service");
  if (isDestructive(invocation)) return about("destroys", "destroys what no checkpoint holds");
  // Allowing `npx vitest` also allows `vitest`.
  if (guessed || isReadOnly(invocation) || wrappersOf(invocation).some((outer) => !isReadOnly(outer)))
    return undefined;
  return about("changes", "is not known to be read-only");
}

/** A rule for a wrapper counts only if it names the program: `timeout *` does not allow a push. */
function isAllowed(invocation: Invocation, allow: Rule[]): boolean {
  const matches = (rule: Rule, { assignments, words }: Invocation): boolean =>
    matchesExactly(rule, [...assignments, ...words]);
  return allow.some(
    (rule) =>
      matches(rule, invocation) ||
      (rule.words.includes(invocation.words[0] ?? "") &&
        wrappersOf(invocation).some((outer) => matches(rule, outer))),
  );
}

function wrappersOf({ outer }: Invocation): Invocation[] {
  return outer ? [outer, ...wrappersOf(outer)] : [];
}

function writeRisk(target: string): Risk {
  const isRemote = /^\/dev\/(tcp|udp)\/(?!localhost\/|127\.0\.0\.1\/)/.test(target);
  return { level: isRemote ? "guarded" : "changes", cause: `The command writes to ${display([target])}` };
}

/** Without a parse, commands and plain text look alike, so a deny rule matches anywhere. */
function unparsableRisk(script: string, deny: Rule[]): Risk {
  const words = decodeEscapes(script)
    .replace(/\\\n|\$?['"]|\\/g, "")
    .split(/[\s;&|()`{}<>]+/);
  const denied = deny.find((rule) => {
    const openEnded = { ...rule, words: [...rule.words, WILDCARD] };
    return words.some(
      (_, at) => matchLoosely(openEnded, words.slice(at, at + MAX_UNPARSED_RULE_WORDS)) === "yes",
    );
  });
  return denied
    ? {
        level: "denied",
        cause: `The command cannot be parsed, and its text matches the deny rule ${display([denied.text])}`,
      }
    : {
        level: "guarded",
        cause: "The command cannot be parsed as bash (check its quotes, brackets and heredocs)",
        isUncertain: true,
      };
}

function serverCallRisk(call: ServerCall, { allow, ask, deny }: Policy): Risk | undefined {
  const { name, inSandbox, readOnly, destructive } = call;
  const [denied, asked] = [ruleFor(deny, call), ruleFor(ask, call)];
  if (denied) return { level: "denied", cause: `\`${name}\` matches the deny rule \`${denied}\`` };
  if (asked) return { level: "guarded", cause: `\`${name}\` matches the ask rule \`${asked}\`` };
  if (readOnly || ruleFor(allow, call)) return undefined;
  const about = (level: Level, detail: string): Risk => ({
    level,
    cause: `\`${name}\` ${detail}`,
    rule: name,
  });
  if (!inSandbox) return about("guarded", "acts outside the sandbox, and is not known to be read-only");
  return destructive
    ? about("destroys", "is destructive, as its server says")
    : about("changes", "is not known to be read-only");
}

function asText(keys: string): string {
  return keys.replaceAll("\r", "\n").replace(/[\x03\x04]/g, "");
}

/**
 * The texts that may precede the new keys. It is not known which program read which input, or what Ctrl-C
 * discarded.
 */
function possibleStarts(earlier: string[]): Set<string> {
  const all = earlier.join("");
  const recent = earlier.slice(-STARTS_TRIED).map((_, at, answers) => answers.slice(at).join(""));
  return new Set(["", all.slice(all.lastIndexOf("\n") + 1), ...recent, all]);
}

/** The risks that `text` adds. Lines entered before it have already been judged. */
async function addedRisks(before: string, text: string, policy: Policy): Promise<Risk[]> {
  const entered = before.slice(0, before.lastIndexOf("\n") + 1);
  const known = (await commandRisks(entered, policy)).map(({ cause }) => cause);
  return (await commandRisks(before + text, policy)).filter(({ level, cause }) => {
    const at = level === "denied" ? -1 : known.indexOf(cause);
    if (at >= 0) known.splice(at, 1);
    return at < 0;
  });
}
