import { z } from "zod";
import { quote } from "../../../../sandbox/quote.ts";
import { type CommandResult, type Control, MAX_WHOLE_MEGABYTES } from "../../../../sandbox/sandbox.ts";
import { type JunitFiles, watchJunitFiles } from "../../../workspace/junit-files.ts";
import { describeResult } from "../../../workspace/shell-commands.ts";
import {
  DEFAULT_TIMEOUT,
  describeSaved,
  hasFailed,
  inMilliseconds,
  saveOutput,
  Seconds,
  withOtherOutput,
} from "./shell-output.ts";
import { Argument, defineTool, ToolError } from "./tool.ts";

/** GOFLAGS reaches every go command, so it is set only where `go test` is the only one. */
const PLAIN_GO_TEST = /^\s*go test\b[^;&|\n$`]*$/;

export const test = defineTool({
  name: "test",
  description:
    "Run tests, and get their counts and failures in place of the whole output. Understands pytest, go test, node --test, TAP, and JUnit XML files that the run writes in the repository; otherwise gives the plain output.",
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
    const { text, failed } = await summarise(result, junit, control);
    const told = await withOtherOutput(text, result, context);
    if (failed) throw new ToolError(told);
    return told;
  },
});

/** Writing to a pipe and reading nothing, runners print TAP where they can and do not watch for changes. */
function withReports(command: string, cwd: string | null, folder: string): string {
  const steps = [
    ...(cwd ? [`cd ${quote(cwd)}`] : []),
    `export PYTEST_ADDOPTS="$PYTEST_ADDOPTS "${quote(`--junitxml="${folder}/pytest.xml"`)}`,
    ...(PLAIN_GO_TEST.test(command) ? ['export GOFLAGS="$(go env GOFLAGS) -json"'] : []),
    `eval ${quote(command)}`,
  ];
  return `(set -o pipefail; (set +o pipefail; ${steps.join(" && ")}) </dev/null 2>&1 | cat)`;
}

async function summarise(
  result: CommandResult,
  files: JunitFiles,
  control: Control,
): Promise<{ text: string; failed: boolean }> {
  // Loaded on first use, with its parsers.
  const { counts, failures, readGoEvents, readJunit, readTap } =
    await import("../../../services/test-reports.ts");
  const junit = (await files.read()).flatMap(readJunit);
  const printed = result.whole ?? result.output;
  const go = readGoEvents(printed);
  // Kept apart, since a runner may report the same tests in two ways.
  const sources = Object.entries({ JUnit: junit, TAP: readTap(printed), "go test": go.outcomes }).filter(
    ([, outcomes]) => outcomes.length > 0,
  );
  if (sources.length === 0) return { text: await describeSaved(control, result), failed: hasFailed(result) };

  const lines = sources.map(([name, outcomes]) => `${name}: ${counts(outcomes)}`);
  if (Buffer.byteLength(printed) > MAX_WHOLE_MEGABYTES * 2 ** 20)
    lines.push("[The output was too long to read whole, so counts taken from it fall short.]");
  const reported = failures(sources.flatMap(([, outcomes]) => outcomes));
  const failed = hasFailed(result) || reported.length > 0;
  if (hasFailed(result) && reported.length === 0) {
    lines.unshift("The run failed, although no test did.");
    lines.push("The output ends:", go.plain.slice(-4000).toWellFormed().trimEnd());
  }
  lines.push(...reported);
  if (failed) lines.push(await saveOutput(control, go.plain));
  return { text: describeResult({ ...result, output: lines.join("\n") }), failed };
}
