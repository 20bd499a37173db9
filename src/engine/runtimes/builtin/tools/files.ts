// What the file tools share. Paths resolve inside the sandbox, so no symlink leads out of it.
import path from "node:path";
import type { Control, ControlOptions } from "../../../../sandbox/sandbox.ts";
import { REPOSITORIES_FOLDER } from "../../../services/git/other-repositories.ts";
import { Argument, ToolError } from "./tool.ts";

export const FilePath = Argument.min(1).max(4096);

/** Opens a script whose `$1` is a file to read, and leaves a path that is safe to pass on in `$file`. */
export const EXISTING_FILE = `
  [[ $1 == /* ]] && file=$1 || file=./$1
  fail() { echo "$1" >&2; exit 1; }
  [[ -e $file ]] || fail "$1 does not exist. Paths are relative to the repository's root; use list to find one."
  [[ -d $file ]] && fail "$1 is a folder. Use list to see what it holds."
  [[ -f $file ]] || fail "$1 is not a regular file."`;

// Written aside and moved into place, so that a crash leaves the old content or the new, with the same mode.
const WRITE = `
  set -e
  [[ $1 == /* ]] && file=$1 || file=./$1
  if [[ -L $file ]]; then file=$(readlink -f "$file"); fi
  if [[ $file == */ || -e $file && ! -f $file ]]; then echo "$1 is not a regular file." >&2; exit 1; fi
  [[ -d \${file%/*}/ ]] || mkdir -p "\${file%/*}"
  draft=\${file%/*}/.pitwall-draft
  trap 'rm -f "$draft"' ERR
  rm -f "$draft"
  cat > "$draft"
  if [[ -e $file ]]; then chmod "$(stat -c %a "$file" 2> /dev/null || stat -f %Lp "$file")" "$draft"; fi
  mv -f "$draft" "$file"`;

export async function runScript(control: Control, script: string, options: ControlOptions): Promise<Buffer> {
  const { exitCode, stdout, stderr } = await control.run(script, options);
  if (exitCode !== 0)
    throw new ToolError(stderr.trim() || `The operation failed with exit code ${exitCode}.`);
  return stdout;
}

/** Splits a path into the other repository that it is in, with a slash, and the rest. The first is empty for the task's own. */
export function inRepository(given: string | undefined): [folder: string, within: string] {
  const clean = path.posix.normalize(given || ".").replace(/^\/workspace\//, "");
  if (!`${clean}/`.startsWith(`${REPOSITORIES_FOLDER}/`)) return ["", given || "."];
  const [name, ...rest] = clean.slice(REPOSITORIES_FOLDER.length + 1).split("/");
  if (!name) throw new ToolError(`Name one of the repositories in ${REPOSITORIES_FOLDER}.`);
  return [`${REPOSITORIES_FOLDER}/${name}/`, rest.join("/") || "."];
}

export async function writeFile(control: Control, path: string, content: Buffer): Promise<void> {
  await runScript(control, WRITE, { args: [path], input: content });
}

/** As many whole lines as fit in one result. */
export function fitting(lines: string[], limit: number, room: number): string[] {
  let length = 0;
  const over = lines.findIndex((line, i) => i >= limit || (length += line.length + 1) > room);
  return over < 0 ? lines : lines.slice(0, over);
}
