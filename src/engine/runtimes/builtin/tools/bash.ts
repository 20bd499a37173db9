import { z } from "zod";
import {
  DEFAULT_TIMEOUT,
  describeSaved,
  hasFailed,
  inMilliseconds,
  ownRoom,
  savedIfCut,
  Seconds,
  SERVER_SILENCE_MS,
  withOtherOutput,
} from "./shell-output.ts";
import { Argument, defineTool, ToolError } from "./tool.ts";

export const bash = defineTool({
  name: "bash",
  description:
    "Run a command in your persistent bash shell, and get its output and exit code. Long output is cut in the middle, and kept in a file that the result names. It returns early if the command waits for input, or listens on a port and is silent for 10 s. Start a server with a trailing &; if it prints much, send that to a file.",
  input: z.object({
    command: Argument.min(1),
    timeout: Seconds.describe(
      `Seconds before the command and all that it started are stopped. Default: ${DEFAULT_TIMEOUT}.`,
    ),
  }),
  summary: ({ command }) => command,
  action: ({ command }) => ({ kind: "command", command }),
  async run({ command, timeout = DEFAULT_TIMEOUT }, context) {
    const { sandbox, signal } = context;
    const result = await sandbox.shell.run(command, {
      timeoutMs: inMilliseconds(timeout),
      serverSilenceMs: SERVER_SILENCE_MS,
      signal,
    });
    const succeeded = result.ending === "exited" && result.exitCode === 0;
    const describe = succeeded ? savedIfCut : describeSaved;
    const own = await describe(sandbox.control, result, ownRoom(result, context.room));
    const text = await withOtherOutput(own, result, context);
    if (hasFailed(result)) throw new ToolError(text);
    return text;
  },
});
