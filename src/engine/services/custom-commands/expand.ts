import { distance } from "fastest-levenshtein";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { homeOf } from "../../base/config/file.ts";
import { findCommands } from "./find.ts";
import type { Template } from "./parse.ts";

const CALL = /^\/([^\s/]+)(?:\s+([^]*))?$/;
const WORD = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g;
const INLINE_COMMAND = /(?<=^|\s)!(`[^`\n]+`)/g;
const MAX_LENGTH = 200_000;

/** What `/name arguments` stands for. Any other text, such as `/health returns 500`, comes back as it is. */
export async function expandCommand(
  text: string,
  configFile: string,
  root: string,
  env: Environment,
): Promise<string> {
  const [, typed, given = ""] = CALL.exec(text.trimEnd()) ?? [];
  if (typed === undefined) return text;
  const name = typed.normalize();
  const { commands, skipped } = await findCommands(configFile, root, homeOf(env));
  const exact = commands.filter((command) => command.name === name);
  const [only, ...others] =
    exact.length > 0 ? exact : commands.filter((command) => command.name.endsWith(`:${name}`));
  if (only && others.length === 0) return fill(only.template, given);

  const broken = skipped.find(({ what }) => what.replaceAll("/", ":") === `${name}.md`);
  if (broken && !only)
    throw new Failure("usage", `${broken.from}/${broken.what} is no command. ${broken.reason}`);
  const isNear = (other: string): boolean =>
    distance(name.toLowerCase(), other.toLowerCase()) <= (name.length > 5 ? 2 : 1);
  const meant = only ? [only, ...others] : commands.filter((command) => isNear(command.name));
  if (meant.length === 0) return text;
  throw new Failure(
    "usage",
    `There is no command /${name}. Did you mean ${meant.map((command) => `/${command.name}`).join(" or ")}? To send the words as they are, put a space before the slash.`,
  );
}

export function fill({ body, description, parameters }: Template, given: string): string {
  const words = Array.from(given.matchAll(WORD), ([word, double, single]) => double ?? single ?? word);
  // Claude Code once counted from $1 and now counts from $0, and files of both kinds are about.
  const first = /\$(0(?!\w|\.\d)|ARGUMENTS\[)/.test(body) ? 0 : 1;
  const named = parameters.map((name) => `|(?:${name})(?![\\w-])`).join("");
  const placeholder = new RegExp(
    `\\$(?:ARGUMENTS\\[(\\d+)\\]|ARGUMENTS\\b|(\\d)(?!\\w|\\.\\d)${named})`,
    "g",
  );
  const prompt = body.replace(INLINE_COMMAND, "(run $1 to see this)");
  let length = prompt.length;
  // In one pass, so that an argument is never read as a placeholder.
  const filled = prompt.replace(placeholder, (whole: string, index?: string, digit?: string) => {
    const value =
      whole === "$ARGUMENTS"
        ? given
        : (index ?? digit) === undefined
          ? (words[parameters.indexOf(whole.slice(1))] ?? "")
          : (words[index === undefined ? Number(digit) - first : Number(index)] ?? whole);
    if ((length += value.length) > MAX_LENGTH)
      throw new Failure(
        "usage",
        `The command grows to over ${MAX_LENGTH} characters. Put the bulk in a file and name it.`,
      );
    return value;
  });
  // The first line becomes a task's title, or a commit's subject.
  const title =
    description && given ? `${description.replace(/\.$/, "")}: ${headline(given, 60)}` : description;
  const unused = given && filled === prompt ? `ARGUMENTS: ${given}` : "";
  return [title, filled, unused].filter(Boolean).join("\n\n");
}
