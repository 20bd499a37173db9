// Custom slash commands: Markdown prompt templates in the person's or the project's `commands` folders.
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { distance } from "fastest-levenshtein";
import type { CustomCommand, Skipped } from "../../protocol/commands/customization.ts";
import type { Environment } from "../../protocol/environment.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import { homeOf, personalPaths } from "../base/config/file.ts";
import { plainText } from "../base/encoding.ts";

const CALL = /^\/([^\s/]+)(?:\s+([^]*))?$/;
const WORD = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g;
const INLINE_COMMAND = /(?<=^|\s)!(`[^`\n]+`)/g;
const MAX_EXPANDED_LENGTH = 200_000;
const MAX_BYTES = 100_000;
const MAX_ENTRIES = 1000;
const MAX_DEPTH = 4;
const PROJECT_FOLDERS = [".pitwall/commands", ".claude/commands"];
const MAX_DESCRIPTION_LENGTH = 120;
const KNOWN_KEYS = ["description", "argument-hint", "arguments", "name", "disable-model-invocation"];

interface FoundCommands {
  commands: (CustomCommand & { template: Template })[];
  skipped: Skipped[];
}

interface Template {
  body: string;
  /** Empty unless the front matter has one. */
  description: string;
  hint: string;
  /** Names for the arguments, in order. */
  parameters: string[];
  /** Keys of the front matter that have no effect here. */
  ignored: string[];
}

/** Expands `/name arguments`. Any other text, such as `/health returns 500`, is returned as it is. */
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
  if (only && others.length === 0) return fillTemplate(only.template, given);

  const broken = skipped.find(({ what }) => what.replaceAll("/", ":") === `${name}.md`);
  if (broken && !only) throw new UsageError(`${broken.from}/${broken.what} is no command. ${broken.reason}`);
  const isSimilar = (other: string): boolean =>
    distance(name.toLowerCase(), other.toLowerCase()) <= (name.length > 5 ? 2 : 1);
  const suggestions = only ? [only, ...others] : commands.filter((command) => isSimilar(command.name));
  if (suggestions.length === 0) return text;
  throw new UsageError(
    `There is no command /${name}. Did you mean ${suggestions.map((command) => `/${command.name}`).join(" or ")}? To send the words as they are, put a space before the slash.`,
  );
}

/** The person's own commands take precedence, so that a repository cannot redefine one. */
export async function findCommands(configFile: string, root: string, home: string): Promise<FoundCommands> {
  const all = await Promise.all([
    ...personalPaths(configFile, root, home).commands.map((folder) => commandsIn(folder, null)),
    ...PROJECT_FOLDERS.map((folder) => commandsIn(path.join(root, folder), root)),
  ]);
  const found: FoundCommands = { commands: [], skipped: all.flatMap(({ skipped }) => skipped) };
  for (const command of all.flatMap(({ commands }) => commands)) {
    const { name, file } = command;
    const winner = found.commands.find((other) => other.name === name);
    if (!winner) found.commands.push(command);
    else if (winner.file !== file)
      found.skipped.push({
        from: path.dirname(file),
        what: `/${name}`,
        reason: `${winner.file} goes before it.`,
      });
  }
  found.commands.sort((a, b) => a.name.localeCompare(b.name));
  return found;
}

/** With `within`, a link must lead to Markdown inside that folder, or it could put any of the person's files into a prompt. */
export async function commandsIn(top: string, within: string | null): Promise<FoundCommands> {
  const found: FoundCommands = { commands: [], skipped: [] };
  const skip = (what: string, reason: string): void => void found.skipped.push({ from: top, what, reason });
  let entries = 0;

  async function visit(names: string[]): Promise<void> {
    const file = path.join(top, ...names);
    const real = await realpath(file);
    const stats = await stat(real);
    if (!stats.isDirectory() && !/\.md$/i.test(file)) return;
    if (
      within !== null &&
      !(real.startsWith(within + path.sep) && (stats.isDirectory() || /\.md$/i.test(real)))
    )
      throw new Error("It is a link to something else than the repository's Markdown.");
    if (stats.isDirectory()) {
      if (names.length > MAX_DEPTH) throw new Error(`It is more than ${MAX_DEPTH} folders deep.`);
      for (const name of (await readdir(real)).filter((entry) => !entry.startsWith(".")).sort()) {
        if (++entries === MAX_ENTRIES + 1) skip("the rest", `Only ${MAX_ENTRIES} files are read.`);
        if (entries > MAX_ENTRIES) return;
        await visit([...names, name]).catch((error: unknown) =>
          skip(path.join(...names, name), messageOf(error)),
        );
      }
      return;
    }
    const name = names.join(":").slice(0, -".md".length).normalize();
    if (/\s/.test(name)) throw new Error("A command's name cannot hold a space.");
    if (!stats.isFile() || stats.size > MAX_BYTES)
      throw new Error(`It is not a file of at most ${MAX_BYTES / 1000} KB.`);
    const template = parseTemplate(await readFile(real));
    if (!template.body) throw new Error("It has no text.");
    const description = template.description || headline(template.body.replace(/^#+/, ""), 80);
    found.commands.push({ name, description, hint: template.hint, file, template });
  }

  await visit([]).catch((error: unknown) => {
    if (!/^(ENOENT|ENOTDIR)/.test(messageOf(error))) skip("the folder", messageOf(error));
  });
  return found;
}

/** A command's Markdown file, with or without front matter. */
export function parseTemplate(bytes: Buffer): Template {
  const text = plainText(bytes).trim().toWellFormed();
  const [header = "", lines = ""] = /^---[^\S\n]*\n([^]*?\n)??---[^\S\n]*(?:\n|$)/.exec(text) ?? [];
  const fields = fieldsIn(lines);
  const brief = (key: string): string => headline(fields.get(key) ?? "", MAX_DESCRIPTION_LENGTH);
  return {
    body: text.slice(header.length).trim(),
    description: brief("description"),
    hint: brief("argument-hint"),
    parameters: fields.get("arguments")?.match(/[A-Za-z_][\w-]*/g) ?? [],
    ignored: [...fields.keys()].filter((key) => !KNOWN_KEYS.includes(key)),
  };
}

export function fillTemplate({ body, description, parameters }: Template, given: string): string {
  const words = Array.from(given.matchAll(WORD), ([word, double, single]) => double ?? single ?? word);
  // Claude Code command files count arguments from either $0 or $1, depending on their age.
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
    if ((length += value.length) > MAX_EXPANDED_LENGTH)
      throw new UsageError(
        `The command grows to over ${MAX_EXPANDED_LENGTH} characters. Put the bulk in a file and name it.`,
      );
    return value;
  });
  // The first line becomes a task's title, or a commit's subject.
  const title =
    description && given ? `${description.replace(/\.$/, "")}: ${headline(given, 60)}` : description;
  const unused = given && filled === prompt ? `ARGUMENTS: ${given}` : "";
  return [title, filled, unused].filter(Boolean).join("\n\n");
}

/** Each value as one line of text. A YAML parser would refuse the usual `argument-hint: [file] [line]`. */
function fieldsIn(header: string): Map<string, string> {
  const entries = header.matchAll(/^([\w-]+)[^\S\n]*:(.*(?:\n+(?:[^\S\n]|- ).*)*)/gm);
  return new Map(
    Array.from(entries, ([, key = "", value = ""]) => [
      key.toLowerCase(),
      value
        .replace(/^[^\S\n]*[>|][+-]?[^\S\n]*\n/, "")
        .replace(/\s+/g, " ")
        .trim()
        .replace(/^(["'])(.*)\1$/, "$2"),
    ]),
  );
}
