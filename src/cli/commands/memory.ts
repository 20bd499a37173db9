import type { Client } from "../../protocol/client.ts";
import { memoryLines } from "../../protocol/present/reports.ts";
import type { NoteKind } from "../../protocol/values.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { type JsonOption, printReport } from "../shared/output.ts";

const KINDS: NoteKind[] = ["decision", "todo", "convention", "fact"];

export const memory = defineCommand({
  description: "list, add, edit and forget what agents remember",
  examples: [
    "pitwall memory list t3",
    'pitwall memory add "Use pnpm, never npm"',
    'pitwall memory edit t3.2 "Keep the v1 API"',
    "pitwall memory forget p4f1a9",
  ],
  subcommands: {
    list: defineCommand({
      description: "the notes of this project and of all projects, and of a task",
      isDefault: true,
      arguments: { "[task]": "a task's id, or words of its title" },
      run: (options, task: string | undefined) => show(options, task),
    }),

    add: defineCommand<{ kind: NoteKind; task?: string; agent?: boolean }>({
      description: "add a note to this project's memory",
      arguments: { "<text...>": "" },
      options: {
        "--kind <kind>": { choices: KINDS, default: "convention" },
        "--task <task>": { description: "to one task's instead", conflicts: "agent" },
        "--agent": "to the memory that holds in every project instead",
      },
      run({ kind, task, agent, json }, words: string[]) {
        const scope = task !== undefined ? "task" : agent ? "agent" : "project";
        return show({ json }, task, (client) =>
          client.request("memory.add", { scope, task, kind, text: words.join(" ") }),
        );
      },
    }),

    edit: defineCommand({
      description: "replace a note's text",
      arguments: { "<id>": "", "<text...>": "" },
      run: (options, id: string, words: string[]) =>
        show(options, taskOf(id), (client) => client.request("memory.change", { id, text: words.join(" ") })),
    }),

    forget: defineCommand({
      description: "remove a note",
      arguments: { "<id>": "" },
      run: (options, id: string) =>
        show(options, taskOf(id), (client) => client.request("memory.change", { id, text: null })),
    }),
  },
});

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

function taskOf(noteId: string): string | undefined {
  return /^(t\d.*)\.\d+$/.exec(noteId)?.[1];
}
