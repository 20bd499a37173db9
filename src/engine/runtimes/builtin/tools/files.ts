// What the file tools share. Paths resolve inside the sandbox, so no symlink leads out of it.
import { type Control, type ControlOptions, WORKSPACE_PATH } from "../../../../sandbox/sandbox.ts";
import { bytesOf } from "../../../base/fit.ts";
import type { EditAction } from "../../runtime.ts";
import { Argument, type ToolContext, ToolError } from "./tool.ts";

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

// Prints where a file is from the repository's root, with the links of its folders resolved. Fails if it is not there.
const FROM_ROOT = `
  [[ $1 == /* ]] && file=$1 || file=./$1
  folder=\${file%/*}
  until [[ -d $folder/ ]]; do folder=\${folder%/*}; done
  root=$(pwd -P) real=$(cd "$folder/" && pwd -P)\${file#"$folder"}
  [[ ! -L $file && $real == "$root"/* ]] && printf %s "\${real#"$root"}"`;

/** Looks where the file is only in the one mode that depends on it. */
export async function editAction(
  { runtime, sandbox }: ToolContext,
  edit: Omit<EditAction, "kind" | "inWorkingTree">,
): Promise<EditAction> {
  if (runtime.policy.mode !== "accept-edits") return { kind: "edit", ...edit };
  const { exitCode, stdout } = await sandbox.control.run(FROM_ROOT, { args: [edit.path] });
  const inWorkingTree = exitCode === 0 && !/\/(\.\.|\.git)(\/|$)/i.test(stdout.toString());
  return { kind: "edit", ...edit, inWorkingTree };
}

export async function runScript(control: Control, script: string, options: ControlOptions): Promise<Buffer> {
  const { exitCode, stdout, stderr } = await control.run(script, options);
  if (exitCode !== 0)
    throw new ToolError(stderr.trim() || `The operation failed with exit code ${exitCode}.`);
  return stdout;
}

/** For the index, which knows paths from the repository's root. */
export function fromRoot(path: string): string {
  return path.startsWith(`${WORKSPACE_PATH}/`) ? path.slice(WORKSPACE_PATH.length + 1) : path;
}

export async function writeFile(control: Control, path: string, content: Buffer): Promise<void> {
  await runScript(control, WRITE, { args: [path], input: content });
}

/** As many whole lines as fit in one result, and at least one, so that paging advances. */
export function fitting(lines: string[], limit: number, room: number): string[] {
  let length = 0;
  const over = lines.findIndex((line, i) => i >= limit || (length += bytesOf(line) + 2) > room);
  return over < 0 ? lines : lines.slice(0, Math.max(over, 1));
}
