import type { Control, ControlOptions } from "../../../../sandbox/sandbox.ts";
import type { Policy } from "../../../services/policy/judge.ts";
import { Argument, type Review, ToolError } from "./tool.ts";

// What the file tools share. Paths resolve inside the sandbox, so no symlink leads out of it.

export const MAX_RESULT_LENGTH = 50_000;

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

export async function writeFile(control: Control, path: string, content: Buffer): Promise<void> {
  await runScript(control, WRITE, { args: [path], input: content });
}

export function reviewEdit(path: string, removed: string, added: string, { mode }: Policy): Review {
  const marked = (mark: string, text: string): string[] =>
    text
      ? text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => mark + line)
      : [];
  return {
    decision: mode === "strict" ? "ask" : "allow",
    reason: "Strict mode asks before every edit.",
    always: [],
    kind: "edit",
    subject: path,
    detail: [...marked("-", removed), ...marked("+", added)].join("\n"),
  };
}

/** As many whole lines as fit in one result. */
export function fitting(lines: string[], limit: number): string[] {
  let length = 0;
  const over = lines.findIndex((line, i) => i >= limit || (length += line.length + 1) > MAX_RESULT_LENGTH);
  return over < 0 ? lines : lines.slice(0, over);
}
