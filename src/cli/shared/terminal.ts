// For the commands that give a task to an agent in its own interface.
import type { Client } from "../../protocol/client.ts";
import { Failure } from "../../protocol/failure.ts";
import type { TaskView } from "../../protocol/views.ts";
import { type JsonOption, printNotices } from "./output.ts";
import { confirm, hasTerminal } from "./prompt.ts";

export interface TerminalOptions {
  terminal?: boolean;
  signIn?: boolean;
}

export const SIGN_IN_OPTION = {
  "--sign-in": "like --terminal, but on the agent's own sign-in even if you have a key",
};

export function terminalParams({ terminal, signIn }: TerminalOptions): TerminalOptions {
  return { terminal: terminal ?? signIn, signIn };
}

/** Says what a first use means, and asks whoever is there. Returns what it said, which the engine will say again. */
export async function warnOfFirstUse(
  client: Client,
  options: JsonOption & TerminalOptions & { agent?: string },
  task?: string,
): Promise<string | null> {
  if (!terminalParams(options).terminal) return null;
  const notice = await client.request("terminal.notice", { agent: options.agent, task });
  if (notice === null) return null;
  printNotices([notice]);
  if (hasTerminal() && !options.json && !(await confirm("Go on?"))) throw new Failure("Nothing was started.");
  return notice;
}

/** Until the person leaves. Resolves with the reason if the engine ended it first. */
export async function attachTo(
  client: Client,
  { id, title }: TaskView,
  second?: boolean,
): Promise<string | null> {
  const { attachShell } = await import("../../ui/terminal/attach.ts");
  const { ascii, plain } = (await import("./preferences.ts")).preferencesOf(process.env);
  return attachShell(client, { alias: id, title }, { second, ascii, plain });
}
