import { setTimeout as sleep } from "node:timers/promises";
import { type Client, EngineGone } from "../../protocol/client.ts";
import type { CommandName } from "../../protocol/commands.ts";
import { Failure } from "../../protocol/failure.ts";
import { tell } from "../output.ts";
import { type Caller, ConnectionLost, dial } from "./dial.ts";

/** They change nothing, so asking again is safe. */
const REPEATABLE = new Set<CommandName>(["task.wait", "task.log", "task.show", "approval.list"]);
const RETRY_MS = { first: 250, longest: 15_000 };

/** Lets a command that follows a task outlast a sleep or a change of network. */
export function patientClient(first: Client, caller: Caller): Client {
  const closing = new AbortController();
  let current = first;
  let reconnecting: Promise<void> | undefined;

  async function reconnect(): Promise<void> {
    tell("The connection was lost. Connecting again; the task goes on.", "dim");
    for (let pause = RETRY_MS.first; ; pause = Math.min(2 * pause, RETRY_MS.longest)) {
      await sleep(pause, undefined, { signal: closing.signal });
      const session = await dial(caller, { start: false, inFolder: true }).catch((error: unknown) => {
        if (error instanceof Failure && error.kind === "failed") return undefined;
        throw error;
      });
      if (session === null) throw new EngineGone();
      if (!session) continue;
      current = session.client;
      if (closing.signal.aborted) current.close();
      return;
    }
  }

  return {
    ...first,
    async request(command, params) {
      for (;;) {
        const used = current;
        try {
          return await used.request(command, params);
        } catch (error) {
          if (!(error instanceof ConnectionLost) || !REPEATABLE.has(command) || closing.signal.aborted)
            throw error;
          if (used === current)
            await (reconnecting ??= reconnect().finally(() => (reconnecting = undefined)));
        }
      }
    },
    close() {
      closing.abort();
      current.close();
    },
  };
}
