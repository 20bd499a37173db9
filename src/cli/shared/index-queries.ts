import { clearLine, cursorTo } from "node:readline";
import type { CommandName, Params, Results } from "../../protocol/commands.ts";
import type { Found } from "../../protocol/commands/search.ts";
import { indexProgress } from "../../protocol/present/reports.ts";
import { withEngine } from "./connect.ts";
import { type JsonOption, printReport, printStderr } from "./output.ts";

// What `search`, `graph` and `index` share.

const PROGRESS_MS = 300;

export interface TaskOption {
  task?: string;
}

export const TASK_OPTION = { "--task <task>": "look in a task's workspace, and not in your checkout" };

/** On a terminal, shows how far the index has got for as long as the answer takes. */
export function requestWithProgress<Name extends CommandName>(
  command: Name,
  params: Params<Name>,
): Promise<Results[Name]> {
  return withEngine(async (client) => {
    const { stderr } = process;
    if (!stderr.isTTY) return client.request(command, params);
    let isWaiting = true;
    const show = (text: string | null): void => {
      cursorTo(stderr, 0);
      clearLine(stderr, 0);
      if (text) stderr.write(`${text}…`);
    };
    const timer = setInterval(() => {
      client.request("index.status", {}).then(
        (status) => isWaiting && show(indexProgress(status)),
        () => undefined,
      );
    }, PROGRESS_MS);
    try {
      return await client.request(command, params);
    } finally {
      isWaiting = false;
      clearInterval(timer);
      show(null);
    }
  });
}

export function printFound<Item>(
  options: JsonOption,
  { items, notices }: Found<Item>,
  linesOf: (items: Item[]) => string[],
): void {
  printReport(options, items, linesOf);
  if (items.length === 0 && !options.json) printStderr("Nothing found.");
  for (const notice of notices) printStderr(notice, "dim");
}
