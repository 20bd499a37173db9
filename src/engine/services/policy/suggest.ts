import { INTERPRETERS, ROUTINE, RUNNERS } from "./programs/routine.ts";
import { formatRule } from "./rules.ts";
import { isLiteral, programName } from "./shell/words.ts";
import type { Invocation } from "./survey.ts";

const ROUTINE_STARTS = ["", ...RUNNERS].flatMap((runner) =>
  ROUTINE.map((phrase) => `${runner} ${phrase}`.trim().split(" ")),
);

/** A person has to read the rule before saving it. */
const MAX_RULE_LENGTH = 200;

/** The narrowest useful allow rule for an invocation, if a rule can say it safely. */
export function suggestRule({ assignments, words, input }: Invocation): string | undefined {
  const routine = ROUTINE_STARTS.find((start) =>
    start.every((word, at) => (word === "?" ? /^\w/.test(words[at] ?? "") : word === words[at])),
  );
  if (!routine && takesUnseenOrders(words, input)) return undefined;
  const kept = [...assignments, ...words.slice(0, routine?.length)];
  const rule = formatRule(kept) + (routine ? " *" : "");
  return kept.length > 0 && kept.every(isLiteral) && rule.length <= MAX_RULE_LENGTH && !/\p{C}/u.test(rule)
    ? rule
    : undefined;
}

/** The rule would show the program, but not what it is told to do. */
function takesUnseenOrders(words: string[], input: string | undefined): boolean {
  const start = words.findLastIndex((word) => INTERPRETERS.test(programName(word)));
  return (
    start >= 0 && (input !== undefined || words.slice(start + 1).every((word) => /^(-|\/dev\/)/.test(word)))
  );
}
