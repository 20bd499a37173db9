// The fallback model, which stands in while a service is down. The binding says whether it does, so a restart keeps that.
import {
  type BoundModels,
  boundModel,
  isSameService,
  modelInWords,
  modelOf,
} from "../../../protocol/models.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { AgentState } from "./state.ts";

/** Anything shorter is a blip, and not worth a new session. */
const OUTAGE = { ms: 30_000, failures: 3 };
/** One before broken replies would pause the task. */
const BROKEN_REPLIES = 4;

/**
 * Call when a request that was sent at `sentAt` has failed through the service's fault. Once that has lasted, it changes
 * to the fallback, or back if it is the fallback that is down. True when it has.
 */
export function changeModelInOutage(
  agent: AgentState,
  reason: string,
  sentAt: number,
  wasBilled: boolean,
): boolean {
  const { context, services } = agent;
  const models = context.task.binding.model;
  const now = services.clock.now();
  const { since = sentAt, failures = 0, broken = 0 } = agent.outage ?? {};
  const outage = (agent.outage = { since, failures: failures + 1, broken: broken + Number(wasBilled) });
  const hasLasted =
    (now - since >= OUTAGE.ms && outage.failures >= OUTAGE.failures) || outage.broken >= BROKEN_REPLIES;
  if (!models.fallback || !hasLasted) return false;

  const down = agent.model;
  const fallback = boundModel(models, models.fallback);
  if (isOnFallback(agent)) {
    leaveFallback(agent);
  } else if (isSameService(down, fallback) && down.name === fallback.name) {
    return false;
  } else {
    const roles = (["coder", "initializer", "summary"] as const).filter(
      (role) => models.roles[role] && isSameService(modelOf(models, role), down),
    );
    context.record(
      agent.bound({ ...models, outage: { roles, since: now } }),
      context.finding(`${modelInWords(down)} was down, so the fallback ${modelInWords(fallback)} took over.`),
    );
  }
  const neither = (): string =>
    `Replies broke off on both the model and its fallback, and each may have been billed. ${reason}`;
  if (outage.broken > 0) mayRetry(context, "brokenServices", neither);
  context.hold(`${reason} Going on with ${modelInWords(agent.model)}.`);
  context.retries.forget("brokenStreams");
  agent.outage = null;
  agent.failedRequests = 0;
  return true;
}

/** A window that has ended anyway loses no cache, so the next one tries the task's own model again. */
export function leaveFallbackAfter(agent: AgentState, previous: RuntimeSession | undefined): void {
  if (previous?.closingCause !== "model-changed") leaveFallback(agent);
}

export function leaveFallback(agent: AgentState): void {
  const { outage, ...models }: BoundModels = agent.context.task.binding.model;
  if (outage) agent.context.record(agent.bound(models));
}

function isOnFallback({ context }: AgentState): boolean {
  return context.task.binding.model.outage?.roles.includes(context.role) ?? false;
}
