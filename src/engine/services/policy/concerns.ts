import { destroys } from "./destruction.ts";
import { isReadOnly } from "./read-only.ts";
import { writesRemotely } from "./remote-writes.ts";
import { catches, permits, type Rule } from "./rules.ts";
import { decodeEscapes } from "./shell/unquote.ts";
import { display, isLiteral, programName, WILDCARD } from "./shell/words.ts";
import { suggestRule } from "./suggest.ts";
import type { Invocation, Survey } from "./survey.ts";

export interface Rules {
  allow: Rule[];
  ask: Rule[];
  deny: Rule[];
}

/** From the mildest to the gravest. */
export const LEVELS = ["changes", "destroys", "guarded", "denied"] as const;
export type Level = (typeof LEVELS)[number];

/** Something about a command line that at least one mode does not let pass. */
export interface Concern {
  level: Level;
  /** A sentence without its full stop. */
  cause: string;
  /** The allow rule that would settle it. */
  rule?: string | undefined;
  /** Nothing was found, but the text could not be followed well enough to rule something out. */
  isDoubt?: boolean;
}

/** How far after a program's name a deny rule is looked for in text that could not be parsed. */
const LOOSE_REACH = 16;

export function concernsOf(
  { invocations, writes, stateChanges, unreadable }: Survey,
  rules: Rules,
): Concern[] {
  return [
    ...invocations.flatMap(
      (invocation) => ruleConcern(invocation, rules) ?? ownConcern(invocation, rules.allow) ?? [],
    ),
    ...writes.map(writeConcern),
    ...stateChanges.map((text): Concern => ({
      level: "changes",
      cause: `${display([text])} can change the shell's state`,
    })),
    ...unreadable.map((script) => unreadableConcern(script, rules.deny)),
  ];
}

function ruleConcern({ words }: Invocation, { ask, deny }: Rules): Concern | undefined {
  if (words.length === 0) return undefined;
  const about = (level: Level, finding: string): Concern => ({
    level,
    cause: `${display(words)} ${finding}`,
  });

  const denied = deny.find((rule) => catches(rule, words) === "yes");
  if (denied) return about("denied", `matches the deny rule ${display([denied.text])}`);
  const asked = ask.find((rule) => catches(rule, words) === "yes");
  if (asked) return about("guarded", `matches the ask rule ${display([asked.text])}`);

  const isHidden = !isLiteral(programName(words[0] ?? ""));
  const possible = [...deny, ...ask]
    // No command can be what a rule about a tool server names.
    .filter(({ text }) => !text.startsWith("mcp__"))
    .find((rule) => isHidden || catches(rule, words) === "maybe");
  if (!possible) return undefined;
  const finding = `is only known when it runs, and could match the rule ${display([possible.text])}`;
  return { ...about("guarded", finding), isDoubt: true };
}

function ownConcern(invocation: Invocation, allow: Rule[]): Concern | undefined {
  if (isAllowed(invocation, allow)) return undefined;
  const { assignments, words, guessed } = invocation;
  const about = (level: Level, finding: string): Concern => ({
    level,
    cause: `${display([...assignments, ...words])} ${finding}`,
    rule: guessed ? undefined : suggestRule(invocation),
  });

  if (writesRemotely(invocation)) return about("guarded", "publishes or writes to a remote service");
  if (destroys(invocation)) return about("destroys", "destroys what no checkpoint holds");
  // Whoever permits `npx vitest` has permitted `vitest`.
  if (guessed || isReadOnly(invocation) || wrappersOf(invocation).some((outer) => !isReadOnly(outer)))
    return undefined;
  return about("changes", "is not known to be read-only");
}

/** A rule for a wrapper counts only if it names the program: `timeout *` does not allow a push. */
function isAllowed(invocation: Invocation, allow: Rule[]): boolean {
  const matches = (rule: Rule, { assignments, words }: Invocation): boolean =>
    permits(rule, [...assignments, ...words]);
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

function writeConcern(target: string): Concern {
  const isRemote = /^\/dev\/(tcp|udp)\/(?!localhost\/|127\.0\.0\.1\/)/.test(target);
  return { level: isRemote ? "guarded" : "changes", cause: `The command writes to ${display([target])}` };
}

/** Without a parse, commands cannot be told from text, so a denied one counts wherever it appears. */
function unreadableConcern(script: string, deny: Rule[]): Concern {
  const words = decodeEscapes(script)
    .replace(/\\\n|\$?['"]|\\/g, "")
    .split(/[\s;&|()`{}<>]+/);
  const denied = deny.find((rule) => {
    const openEnded = { ...rule, words: [...rule.words, WILDCARD] };
    return words.some((_, at) => catches(openEnded, words.slice(at, at + LOOSE_REACH)) === "yes");
  });
  return denied
    ? {
        level: "denied",
        cause: `The command cannot be parsed, and its text matches the deny rule ${display([denied.text])}`,
      }
    : {
        level: "guarded",
        cause: "The command cannot be parsed as bash (check its quotes, brackets and heredocs)",
        isDoubt: true,
      };
}
