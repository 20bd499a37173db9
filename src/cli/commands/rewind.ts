import { UsageError } from "../../protocol/failure.ts";
import { checkpointLines } from "../../protocol/present/reports.ts";
import { type Turn, turnName } from "../../protocol/turns.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { print, printNotices, printOutcome, printReport, styled } from "../shared/output.ts";

interface Options {
  to?: number;
  turn?: number;
  keepFiles?: boolean;
  list?: boolean;
  turns?: boolean;
}

export const rewind = defineCommand<Options>({
  description: "take files and conversation back to a checkpoint or a turn",
  examples: [
    "pitwall rewind t3 --list",
    "pitwall rewind t3 --to 4",
    "pitwall rewind t3 --turns",
    "pitwall rewind t3 --turn 7 --keep-files",
  ],
  arguments: TASK_ARGUMENT,
  options: {
    "--to <number>": {
      description: "a checkpoint; by default, the one before the last change",
      parse: Number,
    },
    "--turn <number>": {
      description: "the end of a turn; your later messages are taken back",
      parse: Number,
    },
    "--keep-files": "take back only the conversation; by default, to before your last message",
    "--list": "only show the turns and the checkpoints; as JSON, the checkpoints",
    "--turns": "only show the turns",
  },
  run: (options, task: string) =>
    withEngine(async (client) => {
      const { to, turn, keepFiles } = options;
      if (options.turns)
        return printReport(options, await client.request("conversation.turns", { task }), turnLines);
      if (options.list) {
        const checkpoints = await client.request("task.checkpoints", { task });
        const turns = options.json ? [] : await client.request("conversation.turns", { task });
        return printReport(options, checkpoints, () => [
          ...["Turns, for --turn:", ...turnLines(turns), ""],
          ...["Checkpoints, for --to:", ...checkpointLines(checkpoints)],
        ]);
      }
      if (turn === undefined && !keepFiles) {
        const outcome = await client.request("task.rewind", { task, to });
        return printOutcome(options, outcome, outcome.task.reason ?? "");
      }
      if (to !== undefined)
        throw new UsageError("--to names a checkpoint, so it goes with neither --turn nor --keep-files.");
      const {
        task: view,
        takenBack,
        ...outcome
      } = await client.request("conversation.rewind", { task, turn, keepFiles });
      const lines = [
        `Rewound ${view.id} to ${turnName(outcome.turn)}. \`pitwall say ${view.id} …\` goes on from there.`,
        ...takenBack.map((text) => `Taken back: ${text}`),
      ];
      print(options, { ...view, takenBack }, () => lines.map((line) => styled(line)));
      printNotices(outcome.notices);
    }),
});

function turnLines(turns: Turn[]): string[] {
  return turns.flatMap(({ number, at, summary, messages }) => [
    `${String(number).padStart(3)}  ${new Date(at).toTimeString().slice(0, 5)}  ${summary}`,
    ...messages.map(({ text }) => `${" ".repeat(10)}› ${text}`),
  ]);
}
