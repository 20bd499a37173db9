// What the file tools share. Paths resolve inside the sandbox, so no symlink leads out of it.
import { randomUUID } from "node:crypto";
import path from "node:path";
import { messageOf } from "../../../../protocol/failure.ts";
import { headline } from "../../../../protocol/text.ts";
import { type AfterEditHook, DEFAULT_HOOK_SECONDS } from "../../../../protocol/values.ts";
import type { Control, ControlOptions } from "../../../../sandbox/sandbox.ts";
import { REPOSITORIES_FOLDER } from "../../../services/git/other-repositories.ts";
import { Argument, type ToolContext, ToolError } from "./tool.ts";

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

const MAX_HOOK_OUTPUT_BYTES = 8000;

const MATCHES_PATTERN = `for pattern in "\${@:2}"; do [[ $1 == $pattern || \${1##*/} == $pattern ]] && exit; done; exit 1`;
const DIGEST = `git hash-object --no-filters -- "$1"`;
// The output goes to a file byte by byte, so that a hook which is stopped still has its output read.
const RUN_HOOK = `
  export CLAUDE_PROJECT_DIR=$PWD PATH=$PWD/node_modules/.bin:$PWD/$PITWALL_WORKSPACE_BIN:$PATH
  bash --norc -c "$1" hook "$2" 2>&1 | { dd bs=1 count=${MAX_HOOK_OUTPUT_BYTES + 1} of="$HOME/$3"; cat > /dev/null; }
  exit "\${PIPESTATUS[0]}"`;
const TAKE_OUTPUT = `cat "$HOME/$1"; rm -f "$HOME/$1"`;

interface Edit {
  tool: "edit" | "write";
  path: string;
  /** The call's other input, by the names that Claude Code's hooks expect. */
  input: Record<string, unknown>;
}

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
export function fitting(lines: string[], limit: number): string[] {
  let length = 0;
  const over = lines.findIndex((line, i) => i >= limit || (length += line.length + 1) > MAX_RESULT_LENGTH);
  return over < 0 ? lines : lines.slice(0, over);
}

/** Runs the person's formatters and linters on a file that has been written. Returns what the agent is told of that. */
export async function afterEdit(
  edit: Edit,
  { runtime, sandbox: { control }, signal }: ToolContext,
): Promise<string> {
  const hooks =
    runtime.task.binding.afterEdit?.filter(({ tool }) => tool === undefined || tool === edit.tool) ?? [];
  if (hooks.length === 0) return "";
  const root = (await control.run('printf %s "$PWD"')).stdout.toString();
  const absolute = path.posix.resolve(root, edit.path);
  const file = path.posix.relative(root, absolute);
  if (file.startsWith("../")) return "";
  const event = {
    hook_event_name: "PostToolUse",
    cwd: root,
    tool_name: edit.tool === "edit" ? "Edit" : "Write",
    tool_input: { file_path: absolute, ...edit.input },
    tool_response: { filePath: absolute, success: true },
  };

  const digest = async (): Promise<string> => (await control.run(DIGEST, { args: [file] })).stdout.toString();
  let report = "";
  for (const hook of hooks) {
    if (signal.aborted) break;
    if (hook.files && (await control.run(MATCHES_PATTERN, { args: [file, ...hook.files] })).exitCode !== 0)
      continue;
    const before = await digest();
    const { ending, output } = await runHook(control, hook, file, JSON.stringify(event), signal);
    const effect =
      before === (await digest())
        ? "left the file as it was"
        : "changed the file: read it before you edit it again";
    report += `\n\nThe after-edit hook \`${headline(hook.command, 80)}\` ${ending}, and ${effect}.${output && `\n${output}`}`;
  }
  return report;
}

async function runHook(
  control: Control,
  { command, seconds = DEFAULT_HOOK_SECONDS }: AfterEditHook,
  file: string,
  event: string,
  signal: AbortSignal,
): Promise<{ ending: string; output: string }> {
  // Without a sandbox, all tasks have the same home.
  const outputFile = `.hook-output-${randomUUID()}`;
  const args = [command, file.startsWith("-") ? `./${file}` : file, outputFile];
  const options = { args, input: Buffer.from(event), timeoutMs: seconds * 1000, signal };
  const ending = await control.run(RUN_HOOK, options).then(
    ({ exitCode }) => (exitCode === 0 ? "passed" : `failed with exit code ${exitCode}`),
    (error: unknown) => `was stopped (${messageOf(error)})`,
  );
  const { stdout } = await control.run(TAKE_OUTPUT, { args: [outputFile] });
  const text = stdout.toString("utf8", 0, MAX_HOOK_OUTPUT_BYTES).trimEnd();
  return { ending, output: stdout.length > MAX_HOOK_OUTPUT_BYTES ? `${text}\n[The rest is cut.]` : text };
}
