import { z } from "zod";
import { readTextStream } from "../../engine/base/encoding.ts";
import type { SavedRule } from "../../protocol/commands/customization.ts";
import { NO_SAVED_RULES } from "../../protocol/present/reports.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { EXIT, printJson, printNotices, printReport, printStderr } from "../shared/output.ts";
import { hasTerminal } from "../shared/prompt.ts";

const MAX_INPUT_MEGABYTES = 64;
const BATCH_COMMANDS = 200;
/** Far more than any command that a model writes, and little enough for one request. */
const MAX_BATCH_LENGTH = 500_000;

const Line = z.object({ command: z.string() });

export const policy = defineCommand({
  description: "list or forget saved rules, and see what the rules decide",
  examples: [
    "pitwall policy list",
    "pitwall policy forget 'git push origin main'",
    "pitwall policy check --approvals strict < commands.jsonl",
  ],
  subcommands: {
    list: defineCommand({
      description: 'list the rules and hosts that "always" has saved, in every project',
      async run(options) {
        printReport(options, await request("policy.list", {}), savedLines);
      },
    }),

    forget: defineCommand<{ project?: string }>({
      description: "take a saved rule or host back, for running tasks too",
      arguments: { "<rule...>": "the rule or host, as `policy list` shows it" },
      options: { "--project <project>": "the project's folder or name; default: this one" },
      async run(options, words: string[]) {
        const { notices, ...forgotten } = await request("policy.forget", {
          rule: words.join(" "),
          project: options.project,
        });
        printReport(options, forgotten, ({ rule, project }) => [`Forgot "${rule}" in ${project}.`]);
        printNotices(notices);
      },
    }),

    check: defineCommand<{ approvals?: ApprovalMode }>({
      description: 'judge commands without running them: one {"command": "..."} a line on standard input',
      options: {
        "--approvals <mode>": {
          description: "the mode to judge in; default: the project's",
          choices: ApprovalMode.options,
        },
      },
      async run({ approvals }) {
        if (hasTerminal()) printStderr('Type one {"command": "..."} a line, and then Ctrl-D.');
        const commands = commandsIn(
          await readTextStream(process.stdin, "Standard input", MAX_INPUT_MEGABYTES),
        );
        await withEngine(async (client) => {
          for (const batch of inBatches(commands)) {
            for (const verdict of await client.request("policy.check", { commands: batch, approvals }))
              printJson(verdict, 0);
          }
        });
      },
    }),
  },
});

function savedLines(saved: SavedRule[]): string[] {
  if (saved.length === 0) return [NO_SAVED_RULES];
  return saved.flatMap(({ rule, project }, at) => [
    ...(project === saved[at - 1]?.project ? [] : [project]),
    `  ${rule}`,
  ]);
}

function commandsIn(text: string): string[] {
  return text.split(/\r\n?|\n/).flatMap((line, at) => {
    if (line.trim() === "") return [];
    const read = readLine(line);
    if ("command" in read) return [read.command];
    printStderr(`pitwall: line ${at + 1} ${read.problem}.`, "red");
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
