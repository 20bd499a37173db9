// What the agent is told after it has changed a file.
import { randomUUID } from "node:crypto";
import path from "node:path";
import { messageOf } from "../../../../protocol/failure.ts";
import { headline, shorten } from "../../../../protocol/text.ts";
import { type AfterEditHook, DEFAULT_HOOK_SECONDS } from "../../../../protocol/values.ts";
import type { Control } from "../../../../sandbox/sandbox.ts";
import { checkSyntax } from "../../../services/syntax/client.ts";
import type { Change } from "../../../services/syntax/change.ts";
import { decodeFile } from "./encoding.ts";
import type { ToolContext } from "./tool.ts";

const MAX_HOOK_OUTPUT_BYTES = 8000;
/** Later ones mostly follow from the first. */
const ERRORS_SHOWN = 3;

const MATCHES_PATTERN = `for pattern in "\${@:2}"; do [[ $1 == $pattern || \${1##*/} == $pattern ]] && exit; done; exit 1`;
const DIGEST = `git hash-object --no-filters -- "$1"`;
/** More than the syntax check takes, in any encoding. */
const READ_START = `head -c 4000000 -- "$1"`;
// The output goes to a file byte by byte, so that a hook which is stopped still has its output read.
const RUN_HOOK = `
  export CLAUDE_PROJECT_DIR=$PWD PATH=$PWD/node_modules/.bin:$PWD/$PITWALL_WORKSPACE_BIN:$PATH
  bash --norc -c "$1" hook "$2" 2>&1 | { dd bs=1 count=${MAX_HOOK_OUTPUT_BYTES + 1} of="$HOME/$3"; cat > /dev/null; }
  exit "\${PIPESTATUS[0]}"`;
const TAKE_OUTPUT = `cat "$HOME/$1"; rm -f "$HOME/$1"`;

interface Edit extends Change {
  tool: "edit" | "write";
  /** The call's other input, by the names that Claude Code's hooks expect. */
  input: Record<string, unknown>;
}

/** Returns what the agent is told of a file that has been written: its new syntax errors, and what the hooks did. */
export async function afterEdit(edit: Edit, context: ToolContext): Promise<string> {
  const { report, rewritten } = await runHooks(edit, context);
  // A formatter may have moved the lines, or mended them.
  const { path, before, after } = edit;
  return (await describeSyntax({ path, before, after: rewritten ?? after }, context)) + report;
}

async function describeSyntax(change: Change, { sandbox, runtime }: ToolContext): Promise<string> {
  const problems = await checkSyntax(change, sandbox.control);
  if (problems.length === 0) return "";
  const shown = problems.slice(0, ERRORS_SHOWN).map(({ line, message, text }) => {
    const masked = runtime.mask(text);
    // The message may quote a piece of the secret, which would not be recognised.
    return `Line ${line}: ${masked === text ? message : "syntax error"}\n${line}\t${shorten(masked, 200)}`;
  });
  const more = problems.length - shown.length;
  return [
    "\n\nThe change is saved, but a parser finds syntax errors that were not there before. It can be wrong about rare syntax.",
    ...shown,
    ...(more > 0 ? [`[And ${more} more.]`] : []),
  ].join("\n");
}

/** Runs the person's formatters and linters. `rewritten` is the file's text, if they changed it. */
async function runHooks(
  edit: Edit,
  { runtime, sandbox: { control }, signal }: ToolContext,
): Promise<{ report: string; rewritten?: string }> {
  const hooks =
    runtime.task.binding.afterEdit?.filter(({ tool }) => tool === undefined || tool === edit.tool) ?? [];
  if (hooks.length === 0) return { report: "" };
  const root = (await control.run('printf %s "$PWD"')).stdout.toString();
  const absolute = path.posix.resolve(root, edit.path);
  const file = path.posix.relative(root, absolute);
  if (file.startsWith("../")) return { report: "" };
  const event = {
    hook_event_name: "PostToolUse",
    cwd: root,
    tool_name: edit.tool === "edit" ? "Edit" : "Write",
    tool_input: { file_path: absolute, ...edit.input },
    tool_response: { filePath: absolute, success: true },
  };

  const digest = async (): Promise<string> => (await control.run(DIGEST, { args: [file] })).stdout.toString();
  let report = "";
  let isRewritten = false;
  for (const hook of hooks) {
    if (signal.aborted) break;
    if (hook.files && (await control.run(MATCHES_PATTERN, { args: [file, ...hook.files] })).exitCode !== 0)
      continue;
    const before = await digest();
    const { ending, output } = await runHook(control, hook, file, JSON.stringify(event), signal);
    const changed = before !== (await digest());
    isRewritten ||= changed;
    const effect = changed ? "changed the file: read it before you edit it again" : "left the file as it was";
    report += `\n\nThe after-edit hook \`${headline(hook.command, 80)}\` ${ending}, and ${effect}.${output && `\n${output}`}`;
  }
  if (!isRewritten) return { report };
  const { stdout } = await control.run(READ_START, { args: [file] });
  return { report, rewritten: decodeFile(stdout).text };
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
  // The ellipsis has the start of a secret before it masked.
  return { ending, output: stdout.length > MAX_HOOK_OUTPUT_BYTES ? `${text}…\n[The rest is cut.]` : text };
}
