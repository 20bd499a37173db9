// What every runtime does before its agent's next turn, or in place of one.
import type { RuntimeSession } from "../../protocol/state.ts";
import { mayRetry } from "../workspace/retries.ts";
import type { RuntimeContext } from "./runtime.ts";

const SHELL_LOST =
  "Your sandbox was restarted. That changed no file in the repository (those from .worktreeinclude are fresh copies), but the shell is new: its folder, variables, background jobs and servers are gone, and so is /tmp.";

/**
 * Tells the agent of a lost sandbox, and counts turns that follow one, or work that was handed back. When it returns
 * false, the task has been paused.
 */
export function mayTakeTurn(context: RuntimeContext, session: RuntimeSession): boolean {
  const { retries, workspace } = context;
  const { shellLost } = workspace;
  if (shellLost) context.record(context.message(SHELL_LOST));
  workspace.shellLost = false;
  const { task } = context;
  const lost = (times: number): string =>
    `The sandbox was lost in ${times} turns in a row. See \`pitwall log ${task.alias}\` for the commands that it ran.`;
  if (shellLost && !mayRetry(context, "lostShells", lost)) return false;
  if (!shellLost && session.unsent.length > 0 && session.turns > 0) retries.forget("lostShells");

  retries.workIsOn(task.base.commit);
  if (task.messages.some(({ kind }) => kind === "instruction")) retries.forget("handedBack");
  const handedBack = (times: number): string =>
    `The agent said ${times} times that it had finished, and each time its work went back to it. See \`pitwall log ${task.alias}\` for why.`;
  // Failed checks have a limit of their own, which the person may have raised.
  return !session.final || mayRetry(context, "handedBack", handedBack, context.execution.checkFailures);
}

/** Ends the session with no summary. The next one opens on what the engine knows by itself. */
export function closeSession(
  context: RuntimeContext,
  cause: NonNullable<RuntimeSession["closingCause"]>,
): void {
  context.record(...(context.session?.phase === "working" ? [context.closingSession(cause)] : []), {
    type: "summary.finished",
    ...context.sessionIds,
    ...{ summary: null, error: null, usage: null },
  });
}
