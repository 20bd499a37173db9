// What follows when a hosted agent has given up on a request to its model.
import { backoffMs } from "../../services/model/models.ts";
import { mayRetry } from "../../workspace/retries.ts";
import { compactOrPause } from "../builtin/turn.ts";
import type { GatewayProblem } from "../gateway/gateway.ts";
import type { HostedState } from "./state.ts";

export type Problem = Omit<GatewayProblem, "lasting">;

/** Unless this pauses the task, the next step prompts the agent again. */
export async function afterProblem(
  { context, services: { journal, clock }, title }: HostedState,
  { reason, cause, action }: Problem,
  signal: AbortSignal,
): Promise<void> {
  const { session, task } = context;
  if (cause === "billing") return context.pauseAtLimit(reason);
  // The program would send the same conversation again, also after a resume.
  if (session && (action === "overflow" || action === "restart"))
    return compactOrPause(context, session, reason, "rejected");
  if (action !== "retry") return context.pauseFor(reason);

  // Codex gives up within seconds, and a rate limit takes a minute to pass.
  const replied = journal.eventsOfType(task.id, "model.replied").at(-1)?.seq ?? 0;
  const failures = journal.eventsOfType(task.id, "model.failed").filter(({ seq }) => seq > replied).length;
  if (failures <= 1) context.retries.forget("givenUp");
  if (!mayRetry(context, "givenUp", (times) => `${title} gave up ${times} times in a row. ${reason}`)) return;
  context.hold(`${reason} Trying again.`);
  if (context.task.state === "running") await clock.sleep(backoffMs(failures), signal).catch(() => undefined);
  context.hold(null);
}
