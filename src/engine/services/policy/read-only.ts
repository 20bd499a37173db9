import { VALUED_OPTIONS } from "./programs/options.ts";
import {
  HARMLESS_GIT_OPTIONS,
  READ_ONLY,
  READ_ONLY_SUBCOMMANDS,
  type ReadOnlyUse,
} from "./programs/read-only.ts";
import { selects, splitArguments, valuesOf } from "./shell/arguments.ts";
import { couldHideOption, isLiteral } from "./shell/words.ts";
import type { Invocation } from "./survey.ts";

/** Longer sed and awk programs are not worth vetting. */
const MAX_PROGRAM_LENGTH = 2000;

/** Whether the invocation itself changes nothing. What it runs in turn is judged separately. */
export function isReadOnly({
  assignments,
  words: [command = "", ...args],
  transparent,
}: Invocation): boolean {
  const program = command.replace(/^(\/usr)?\/bin\//, "");
  if (assignments.length > 0 || program.includes("/")) return false;
  if (transparent) return true;
  const use = READ_ONLY.get(program);
  return (use !== undefined && staysWithin(use, args)) || isReadOnlySubcommand(program, args);
}

function isReadOnlySubcommand(program: string, args: string[]): boolean {
  const { options, operands } = splitArguments(args, VALUED_OPTIONS.get(program), true);
  const harmless = program === "git" ? HARMLESS_GIT_OPTIONS : [];
  if (!options.every(({ name, value = "" }) => harmless.includes(name) && isLiteral(value))) return false;
  return [1, 2].some((length) => {
    const phrase = [program, ...operands.slice(0, length)].join(" ");
    return READ_ONLY_SUBCOMMANDS.some(
      ([phrases, use]) => phrases.includes(phrase) && staysWithin(use, operands.slice(length)),
    );
  });
}

function staysWithin(use: ReadOnlyUse, args: string[]): boolean {
  if (Object.keys(use).length === 0) return true;
  if (args.some((word) => couldHideOption(word) || use.neverMatching?.test(word))) return false;

  const parsed = splitArguments(args, use.valued);
  const given = parsed.options.map(({ name }) => name);
  const { never = [], only, needs, maxOperands, program } = use;
  // After `--`, which may itself be some option's value, an option is still refused.
  const anywhere = splitArguments(
    args.filter((word) => word !== "--"),
    use.valued,
  ).options;
  if (anywhere.some(({ name }) => never.some((option) => selects(name, option)))) return false;
  if (only && !given.every((name) => only.includes(name))) return false;
  if (needs && !given.some((name) => needs.includes(name))) return false;
  if (
    maxOperands !== undefined &&
    (parsed.operands.length > maxOperands || !parsed.operands.every(isLiteral))
  )
    return false;
  if (!program) return true;

  const texts = given.includes("-e") ? valuesOf(parsed, ["-e"]) : parsed.operands.slice(0, 1);
  return texts.every((text) => isLiteral(text) && text.length <= MAX_PROGRAM_LENGTH && program.test(text));
}
