import { readdir, readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import type { Control } from "../../../../sandbox/sandbox.ts";
import { runScript } from "../tools/files.ts";

const MAX_FILES = 500;
const MAX_MEGABYTES = 20;
/** Version control, installed packages, and settings that may hold a secret. */
const LEFT_BEHIND = /^(\.git|node_modules|\.venv|__pycache__|\.env(\..*)?)$/;

const PREPARE = `folder=$HOME/.pitwall/skills/$1; rm -rf "$folder" && mkdir -p "$folder" && printf %s "$folder"`;
const RECEIVE = `mkdir -p "\${1%/*}" && cat > "$1" && chmod "$2" "$1"`;

export interface Bundle {
  /** Inside the sandbox. */
  folder: string;
  files: string[];
  /** Over the limits, or behind a link that leads out of the skill's folder. */
  omitted: string[];
}

/** The sandbox cannot see the home folder, so a skill from there is copied in when it is loaded. */
export async function copyBundle(
  control: Control,
  name: string,
  from: string,
  clean: (content: Buffer) => Buffer,
): Promise<Bundle> {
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
    await runScript(control, RECEIVE, { args, input: clean(await readFile(source)) });
    bundle.files.push(file);
  }
  return bundle;
}

async function* filesUnder(root: string, folder: string): AsyncGenerator<string> {
  const entries = await readdir(path.join(root, folder), { withFileTypes: true });
  for (const entry of entries.filter(({ name }) => !LEFT_BEHIND.test(name))) {
    const file = path.posix.join(folder, entry.name);
    if (entry.isDirectory()) yield* filesUnder(root, file);
    else yield file;
  }
}
