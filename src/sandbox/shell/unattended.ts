import type { AgentCommand } from "./agent-command.ts";
import type { ShellTerminal } from "./shell-terminal.ts";

const CTRL_D = "\x04";
/** A script may ask several questions, and take the default for each. */
const MAX_ENDS_OF_INPUT = 5;
/** A program that only polls the terminal may be waiting for something else as well. */
const POLLER_PATIENCE_MS = 15_000;

/** Gives end-of-input to a command that nobody will answer, each time that it waits, and then stops it. */
export async function refuseInput(
  terminal: ShellTerminal,
  command: AgentCommand,
  isWaiting: () => boolean,
): Promise<void> {
  for (let given = 0; ; given++) {
    await terminal.until(() => command.isFinished || isWaiting());
    if (command.isFinished) return;
    if (given === 0) command.note("The command waits for input, and nobody answers: it gets end-of-input.");
    if (given < MAX_ENDS_OF_INPUT) await command.answer(CTRL_D);
    else if (!(await terminal.until(() => !isWaiting(), command.reader?.polls ? POLLER_PATIENCE_MS : 0)))
      break;
  }
  command.note("It still waited for input, and was stopped. Give it the flags that avoid its questions.");
  command.end("timeout");
}
