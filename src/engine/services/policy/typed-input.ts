import type { Concern } from "./concerns.ts";
import { concernsAbout, type Policy, type Verdict, verdictOn } from "./judge.ts";
import { SHELLS } from "./programs/wrappers.ts";

/** How many of the latest answers are tried as the start of a command. */
const STARTS_TRIED = 12;

const HISTORY_EXPANSION = /![^\s=(]|^\^/m;
const RECALLS_HISTORY: Concern = {
  level: "guarded",
  cause: "The text may recall an earlier line from the shell's history, which cannot be judged",
};

/**
 * Decides whether keys may be typed into a running program, after the `earlier` ones. Any program may hand
 * its input to a shell, so the text is always read as bash. But only a shell's input has to make sense as bash.
 */
export async function judgeTyping(
  keys: string,
  { typed: earlier, program }: { typed: string[]; program: string | null },
  policy: Policy,
): Promise<Verdict> {
  const text = asText(keys);
  const isShell = program === null || SHELLS.includes(program);
  const concerns: Concern[] = [];
  for (const before of possibleStarts(earlier.map(asText))) {
    concerns.push(...(await addedConcerns(before, text, policy)));
  }
  const line = (earlier.map(asText).join("").split("\n").at(-1) ?? "") + text;
  if (isShell && HISTORY_EXPANSION.test(line) && policy.deny.length + policy.ask.length > 0)
    concerns.push(RECALLS_HISTORY);
  const counted = concerns.filter(({ isDoubt }) => isShell || !isDoubt);
  // An allow rule for an answer such as `y` would mean nothing.
  return { ...verdictOn(counted, policy.mode), always: [] };
}

function asText(keys: string): string {
  return keys.replaceAll("\r", "\n").replace(/[\x03\x04]/g, "");
}

/** What may stand before the new text. Who read which answer, and what Ctrl-C threw away, is not known. */
function possibleStarts(earlier: string[]): Set<string> {
  const all = earlier.join("");
  const recent = earlier.slice(-STARTS_TRIED).map((_, at, answers) => answers.slice(at).join(""));
  return new Set(["", all.slice(all.lastIndexOf("\n") + 1), ...recent, all]);
}

/** Lines that were entered before have had their verdict. */
async function addedConcerns(before: string, text: string, policy: Policy): Promise<Concern[]> {
  const entered = before.slice(0, before.lastIndexOf("\n") + 1);
  const settled = (await concernsAbout(entered, policy)).map(({ cause }) => cause);
  return (await concernsAbout(before + text, policy)).filter(({ level, cause }) => {
    const at = level === "denied" ? -1 : settled.indexOf(cause);
    if (at >= 0) settled.splice(at, 1);
    return at < 0;
  });
}
