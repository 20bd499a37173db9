import { type Command, Option } from "commander";
import { z } from "zod";
import { readTextStream } from "../../engine/limited-input.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { EXIT, JSON_OPTION, printJson, tell } from "../output.ts";
import { hasTerminal } from "../prompt.ts";

const MAX_INPUT_MEGABYTES = 64;
const BATCH_COMMANDS = 200;
/** Far more than any command that a model writes, and little enough for one request. */
const MAX_BATCH_LENGTH = 500_000;

const Line = z.object({ command: z.string() });

export function policy(program: Command): void {
  program
    .command("policy")
    .description("see what the approval rules decide")
    .addHelpText(...examples("pitwall policy check --approvals strict < commands.jsonl"))
    .command("check")
    .description('judge commands without running them: one {"command": "..."} a line on standard input')
    .addOption(
      new Option("--approvals <mode>", "the mode to judge in; default: the project's").choices(
        ApprovalMode.options,
      ),
    )
    .option(...JSON_OPTION)
    .action(async ({ approvals }: { approvals?: ApprovalMode }) => {
      if (hasTerminal()) tell('Type one {"command": "..."} a line, and then Ctrl-D.');
      const commands = commandsIn(await readTextStream(process.stdin, "Standard input", MAX_INPUT_MEGABYTES));
      await withEngine(async (client) => {
        for (const batch of inBatches(commands)) {
          for (const verdict of await client.request("policy.check", { commands: batch, approvals }))
            printJson(verdict, 0);
        }
      });
    });
}

function commandsIn(text: string): string[] {
  return text.split(/\r\n?|\n/).flatMap((line, at) => {
    if (line.trim() === "") return [];
    const read = readLine(line);
    if ("command" in read) return [read.command];
    tell(`pitwall: line ${at + 1} ${read.problem}.`, "red");
    process.exitCode = EXIT.usage;
    return [];
  });
}

function readLine(line: string): { command: string } | { problem: string } {
  const example = 'Write it like {"command": "git status"}';
  if (line.length > MAX_BATCH_LENGTH) return { problem: `is longer than ${MAX_BATCH_LENGTH} characters` };
  try {
    return (
      Line.safeParse(JSON.parse(line)).data ?? { problem: `has no "command" that is a string. ${example}` }
    );
  } catch {
    return { problem: `is not JSON. ${example}` };
  }
}

function* inBatches(commands: string[]): Generator<string[]> {
  let batch: string[] = [];
  let length = 0;
  for (const command of commands) {
    length += command.length;
    if (batch.length === BATCH_COMMANDS || length > MAX_BATCH_LENGTH) {
      yield batch;
      [batch, length] = [[], command.length];
    }
    batch.push(command);
  }
  yield batch;
}
