import { z } from "zod";
import { quote } from "../../../../sandbox/quote.ts";
import { type CommandResult, MAX_WHOLE_MEGABYTES } from "../../../../sandbox/sandbox.ts";
import { cutToFit } from "../../../base/fit.ts";
import { type JunitFiles, watchJunitFiles } from "../../../workspace/junit-files.ts";
import { describeResult } from "../../../workspace/shell-commands.ts";
import {
  DEFAULT_TIMEOUT,
  describeSaved,
  hasFailed,
  inMilliseconds,
  ownRoom,
  saveOutput,
  Seconds,
  withOtherOutput,
} from "./shell-output.ts";
import { Argument, defineTool, type ToolContext, ToolError } from "./tool.ts";

/** GOFLAGS reaches every go command, so it is set only where `go test` is the only one. */
const PLAIN_GO_TEST = /^\s*go test\b[^;&|\n$`]*$/;

/** Of the output of a run in which no test failed. */
const MAX_OUTPUT_BYTES = 4000;

export const test = defineTool({
  name: "test",
  description:
    "Run tests, and get their failures grouped by cause in place of the whole output. An unknown runner's output comes as it is.",
  input: z.object({
    command: Argument.min(1).optional().describe("Default: the task's check, run in the repository's root."),
    timeout: Seconds.describe("As for bash."),
  }),
  summary: ({ command }) => `test${command ? `: ${command}` : ""}`,
  action({ command: given }, { runtime }) {
    const command = given ?? runtime.task.check;
    return command ? { kind: "command", command } : { kind: "read" };
  },
  async run({ command: given, timeout = DEFAULT_TIMEOUT }, context) {
    const { shell, control } = context.sandbox;
    const command = given ?? context.runtime.task.check;
    if (!command) throw new ToolError("This task has no check. Give the command that runs the tests.");

    const junit = await watchJunitFiles(control);
    const { root, folder } = junit;
    const result = await shell.run(withReports(command, given ? null : root, folder), {
      timeoutMs: inMilliseconds(timeout),
      signal: context.signal,
      unattended: true,
    });
    const { text, failed } = await summarise(result, junit, context);
    const told = await withOtherOutput(text, result, context);
    if (failed) throw new ToolError(told);
    return told;
  },
});

/** Writing to a pipe and reading nothing, runners print TAP where they can and do not watch for changes. */
function withReports(command: string, cwd: string | null, folder: string): string {
  const steps = [
    ...(cwd ? [`cd ${quote(cwd)}`] : []),
    `export PYTEST_ADDOPTS="$PYTEST_ADDOPTS "${quote(`-rfE --junitxml="${folder}/pytest.xml"`)}`,
    ...(PLAIN_GO_TEST.test(command) ? ['export GOFLAGS="$(go env GOFLAGS) -json"'] : []),
    `eval ${quote(command)}`,
  ];
  return `(set -o pipefail; (set +o pipefail; ${steps.join(" && ")}) </dev/null 2>&1 | cat)`;
}

async function summarise(
  result: CommandResult,
  files: JunitFiles,
  context: ToolContext,
): Promise<{ text: string; failed: boolean }> {
  // Loaded on first use, with its parsers.
  const { summariseTests } = await import("../../../services/test-output/summary.ts");
  const { runtime, sandbox } = context;
  const room = ownRoom(result, context.room);
  const output = runtime.mask(result.whole ?? result.output);
  const junit = (await files.read()).map((xml) => runtime.mask(xml));
  const { counts, failures, plain } = summariseTests({ output, junit, failed: hasFailed(result) }, room);
  const failed = hasFailed(result) || failures !== null;
  if (counts.length === 0 && failures === null)
    return { text: await describeSaved(sandbox.control, result, room), failed };

  const lines = [...counts];
  if (Buffer.byteLength(output) > MAX_WHOLE_MEGABYTES * 2 ** 20)
    lines.push("[The output was too long to read whole, so what is taken from it falls short.]");
  if (failures !== null) lines.push(failures);
  else if (failed) {
    lines.unshift("The run failed, although no test did.");
    lines.push("The output:", cutToFit(plain.trimEnd(), Math.min(room, MAX_OUTPUT_BYTES)));
  }
  if (failed) lines.push(await saveOutput(sandbox.control, plain));
  return { text: describeResult({ ...result, output: lines.join("\n") }), failed };
}
