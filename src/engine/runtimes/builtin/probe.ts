import type { AgentState } from "./state.ts";

const PROMPT = { effort: null, system: "Answer in one word.", thinking: null };
const TOKENS = 16;

/**
 * Pauses a task whose key is refused or whose model is unknown, while its first request still waits for the sandbox.
 * Only a real request can prove that, so a tiny one follows a lookup that fails. It is free if the lookup was right.
 */
export async function probeModel(agent: AgentState, signal: AbortSignal): Promise<void> {
  const { context, model } = agent;
  const models = context.task.binding.model;
  const options = { task: context.root.alias, subtask: context.task.subtask, signal };
  const client = await agent.readyClient(model, 0, signal);
  if (!(await client.looksUnusable(model.name, { ...options, purpose: "lookup" }))) return;
  const isWaiting = (): boolean =>
    !signal.aborted && context.task.state === "running" && context.task.binding.model === models;
  if (!isWaiting() || context.budgetProblem()) return;

  const outcome = await client.stream(
    { prompt: { ...PROMPT, model: model.name }, messages: "Hello.", maxTokens: TOKENS },
    { ...options, purpose: "probe", estimate: () => ({ input: TOKENS }) },
  );
  if (outcome.bill)
    context.record({ type: "request.billed", task: context.task.id, purpose: "probe", usage: outcome.bill });
  if ("error" in outcome && outcome.error.action === "stop" && outcome.error.cause && isWaiting())
    context.pauseFor(outcome.error.reason);
}
