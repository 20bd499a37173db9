import { readdir, readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { messageOf } from "../../../protocol/failure.ts";
import type { CustomCommand, Skipped } from "../../../protocol/commands/customization.ts";
import { headline } from "../../../protocol/text.ts";
import { personalPaths } from "../../base/config/file.ts";
import { parseTemplate, type Template } from "./parse.ts";

const MAX_BYTES = 100_000;
const MAX_ENTRIES = 1000;
const MAX_DEPTH = 4;

const PROJECT_FOLDERS = [".pitwall/commands", ".claude/commands"];

export interface Found {
  commands: (CustomCommand & { template: Template })[];
  skipped: Skipped[];
}

/** The person's own go first, so that a repository cannot give one of their names another meaning. */
export async function findCommands(configFile: string, root: string, home: string): Promise<Found> {
  const all = await Promise.all([
    ...personalPaths(configFile, root, home).commands.map((folder) => commandsIn(folder, null)),
    ...PROJECT_FOLDERS.map((folder) => commandsIn(path.join(root, folder), root)),
  ]);
  const found: Found = { commands: [], skipped: all.flatMap(({ skipped }) => skipped) };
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
export async function commandsIn(top: string, within: string | null): Promise<Found> {
  const found: Found = { commands: [], skipped: [] };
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
