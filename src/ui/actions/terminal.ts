import { isShippedAgent, PROGRAM_TITLES } from "../../protocol/hosted.ts";
import { firstUseNotice } from "../../protocol/terminal.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import type { Cockpit } from "../state/store.ts";
import { confirmAfterReply } from "./dialogs.ts";

/**
 * Sends a request that gives a task to an agent in its own interface. Before the first, it says what that means. If the
 * person declines, it never resolves, so the form that waits for it keeps its draft.
 */
export async function afterFirstUseNotice(
  cockpit: Cockpit,
  { agent, terminal }: { agent?: string; terminal?: boolean },
  send: () => Promise<TaskOutcome>,
): Promise<TaskOutcome> {
  const { agents, engine } = cockpit.store.getState();
  const program = agents.find(({ name }) => name === agent)?.program ?? "";
  if (!terminal || !isShippedAgent(program)) return send();
  const text = firstUseNotice(engine, program);
  if (text !== null) {
    const title = `Use ${PROGRAM_TITLES[program]} in its own interface?`;
    await new Promise<void>((proceed) =>
      confirmAfterReply(cockpit, { title, text, proceed: () => proceed() }),
    );
  }
  const outcome = await send();
  return { ...outcome, notices: outcome.notices.filter((notice) => notice !== text) };
}
