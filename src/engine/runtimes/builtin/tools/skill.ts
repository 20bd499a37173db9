import { readdir, readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import type { Control } from "../../../../sandbox/sandbox.ts";
import { bytesOf, startWithin } from "../../../base/fit.ts";
import type { Folders } from "../../../base/folders.ts";
import { fileList } from "../../../services/prompts.ts";
import { type Skill, skillsOf } from "../../../services/skills.ts";
import { withoutKeys } from "../../../workspace/sandbox-inputs.ts";
import { runScript } from "./files.ts";
import { defineTool, type Tool, type ToolContext, ToolError } from "./tool.ts";

const MAX_FILES = 500;
const MAX_MEGABYTES = 20;
/** Version control, installed packages, and settings that may hold a secret. */
const EXCLUDED = /^(\.git|node_modules|\.venv|__pycache__|\.env(\..*)?)$/;

const PREPARE = `folder=$HOME/.pitwall/skills/$1; rm -rf "$folder" && mkdir -p "$folder" && printf %s "$folder"`;
const RECEIVE = `mkdir -p "\${1%/*}" && cat > "$1" && chmod "$2" "$1"`;

interface Bundle {
  /** Inside the sandbox. */
  folder: string;
  files: string[];
  /** Over the limits, or behind a link that leads out of the skill's folder. */
  omitted: string[];
}

export function skill(folders: Folders): Tool {
  return defineTool({
    name: "skill",
    description: "Load a listed skill: its instructions and files.",
    input: z.object({ name: z.string() }),
    summary: ({ name }) => `skill ${name}`,
    async run({ name }, context) {
      const skills = await skillsOf(context.runtime.root, context.runtime.store, folders);
      const found = skills.find((candidate) => candidate.name === name);
      if (!found) {
        const names = skills.map((candidate) => candidate.name).join(", ") || "none";
        throw new ToolError(`There is no skill named ${name}. The skills are: ${names}.`);
      }
      const { folder, files, omitted } = await bundleOf(found, context);
      const others = files.filter((file) => file !== "SKILL.md");
      const parts: string[] = [];
      if (others.length > 0)
        parts.push(`[The skill's paths are relative to ${folder}, which holds:]\n${fileList(others)}`);
      if (omitted.length > 0)
        parts.push(`[Too large, or a link that leads elsewhere, so not here:]\n${fileList(omitted)}`);
      const text = pageOf(found.text, `${folder}/SKILL.md`, context.room - bytesOf(parts.join("\n\n")));
      return [text, ...parts].join("\n\n");
    },
  });
}

/** Instructions are read in order, so long ones lose their end and not their middle. */
function pageOf(text: string, file: string, room: number): string {
  const start = startWithin(text, room);
  if (start === text) return text;
  const lines = start.split("\n").slice(0, -1);
  return [...lines, `[The skill goes on: read ${file} with offset ${lines.length + 1}.]`].join("\n");
}

async function bundleOf(found: Skill, { runtime, sandbox }: ToolContext): Promise<Bundle> {
  if (found.source === "home") return copyBundle(sandbox.control, found, runtime.modelKeys());
  const { folder } = found;
  const tree = `${runtime.root.base.commit}:${folder}`;
  const files = await runtime.store.list(["ls-tree", "-r", "-z", "--name-only", tree]);
  return { folder, files, omitted: [] };
}

/** The sandbox cannot see the home folder, so a skill from there is copied in when it is loaded. */
async function copyBundle(control: Control, { name, folder: from }: Skill, keys: string[]): Promise<Bundle> {
  const root = await realpath(from);
  const folder = (await runScript(control, PREPARE, { args: [name] })).toString();
  const bundle: Bundle = { folder, files: [], omitted: [] };
  let room = MAX_MEGABYTES * 2 ** 20;
  for await (const file of filesUnder(root, "")) {
    const source = await realpath(path.join(root, file)).catch(() => "");
    const stats = source.startsWith(root + path.sep) ? await stat(source) : null;
    if (!stats?.isFile() || stats.size > room || bundle.files.length >= MAX_FILES) {
      bundle.omitted.push(file);
      continue;
    }
    room -= stats.size;
    const args = [`${folder}/${file}`, stats.mode & 0o100 ? "755" : "644"];
    await runScript(control, RECEIVE, { args, input: withoutKeys(await readFile(source), keys) });
    bundle.files.push(file);
  }
  return bundle;
}

async function* filesUnder(root: string, folder: string): AsyncGenerator<string> {
  const entries = await readdir(path.join(root, folder), { withFileTypes: true });
  for (const entry of entries.filter(({ name }) => !EXCLUDED.test(name))) {
    const file = path.posix.join(folder, entry.name);
    if (entry.isDirectory()) yield* filesUnder(root, file);
    else yield file;
  }
}
