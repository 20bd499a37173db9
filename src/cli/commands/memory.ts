import { type Command, Option } from "commander";
import type { Client } from "../../protocol/client.ts";
import { memoryLines } from "../../protocol/present/reports.ts";
import type { NoteKind } from "../../protocol/values.ts";
import { withEngine } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

const KINDS: NoteKind[] = ["decision", "todo", "convention", "fact"];

/** Makes a change, if any, and prints the notes as they then stand. */
function show(
  options: JsonOption,
  task: string | undefined,
  change?: (client: Client) => Promise<unknown>,
): Promise<void> {
  return withEngine(async (client) => {
    await change?.(client);
    printReport(options, await client.request("memory.list", { task }), memoryLines);
  });
}

const taskOf = (noteId: string): string | undefined => /^(t\d.*)\.\d+$/.exec(noteId)?.[1];

export function memory(program: Command): void {
  const command = program
    .command("memory")
    .description("list, add, edit and forget what agents remember")
    .addHelpText(
      ...examples(
        "pitwall memory list t3",
        'pitwall memory add "Use pnpm, never npm"',
        'pitwall memory edit t3.2 "Keep the v1 API"',
        "pitwall memory forget p4f1a9",
      ),
    );

  command
    .command("list", { isDefault: true })
    .description("the notes of this project and of all projects, and of a task")
    .argument("[task]", "a task's id, or words of its title")
    .option(...JSON_OPTION)
    .action((task: string | undefined, options: JsonOption) => show(options, task));

  command
    .command("add")
    .description("add a note to this project's memory")
    .argument("<text...>")
    .addOption(new Option("--kind <kind>").choices(KINDS).default("convention"))
    .addOption(new Option("--task <task>", "to one task's instead").conflicts("agent"))
    .option("--agent", "to the memory that holds in every project instead")
    .option(...JSON_OPTION)
    .action(
      (
        words: string[],
        { kind, task, agent, json }: JsonOption & { kind: NoteKind; task?: string; agent?: boolean },
      ) => {
        const scope = task !== undefined ? "task" : agent ? "agent" : "project";
        return show({ json }, task, (client) =>
          client.request("memory.add", { scope, task, kind, text: words.join(" ") }),
        );
      },
    );

  command
    .command("edit")
    .description("replace a note's text")
    .argument("<id>")
    .argument("<text...>")
    .option(...JSON_OPTION)
    .action((id: string, words: string[], options: JsonOption) =>
      show(options, taskOf(id), (client) => client.request("memory.change", { id, text: words.join(" ") })),
    );

  command
    .command("forget")
    .description("remove a note")
    .argument("<id>")
    .option(...JSON_OPTION)
    .action((id: string, options: JsonOption) =>
      show(options, taskOf(id), (client) => client.request("memory.change", { id, text: null })),
    );
}
