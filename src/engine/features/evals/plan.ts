// What a request for a run comes to, before anything is spent: its cases, its agents, the run that it resumes, its cost.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import path from "node:path";
import { limitsOf } from "../../../protocol/budget.ts";
import { DEFAULT_AGENT } from "../../../protocol/commands/agents.ts";
import type { EvalEstimate, EvalRequest } from "../../../protocol/commands/evals.ts";
import { type EvalRun, type EvalSetup, isSettled, spentByRun } from "../../../protocol/evals.ts";
import { actionsOf } from "../../../protocol/present/actions.ts";
import { isFinished, type Task } from "../../../protocol/state.ts";
import { dollars, someOf } from "../../../protocol/text.ts";
import type { Binding } from "../../../protocol/values.ts";
import { chooseAgent, Persona } from "../../services/agents.ts";
import { systemPrompt } from "../../services/prompts.ts";
import { bind } from "../../tasks/binding.ts";
import { unpricedModels } from "../../workspace/budgets.ts";
import { type Located, locateCases } from "./cases.ts";
import type { EvalContext } from "./workbench.ts";

/** A run's default budget is this for each task, or twice the estimate if that is more. */
const USD_PER_TASK = 2;
const TASKS_SAMPLED = 50;

export interface Plan extends Pick<EvalSetup, "key" | "agents"> {
  cases: Located[];
  /** One for each agent. */
  bindings: Binding[];
  resumes: EvalRun | undefined;
  estimate: EvalEstimate;
}

export async function planRun(context: EvalContext, request: EvalRequest): Promise<Plan> {
  const { journal, folders } = context.services;
  const cases = await locateCases(context, path.basename(request.file), request.cases);
  const bindings: Binding[] = [];
  for (const agent of request.agents) bindings.push(await bindAgent(context, request, agent));
  const agents = bindings.map(({ agent, model }, place) => ({
    agent: agent?.name ?? DEFAULT_AGENT,
    model: model.roles.coder.name,
    proposed: request.agents[place]?.instructions !== undefined,
  }));

  const versions = bindings.map(({ agent, model: { provider, roles } }) => [
    agent,
    provider,
    roles.coder.name,
    roles.coder.effort,
  ]);
  const subject = [context.root, request.cases.map((line) => line.case), versions, systemPrompt(folders, "")];
  const key = createHash("sha256").update(JSON.stringify(subject)).digest("hex");
  const resumes = request.again
    ? undefined
    : Object.values(journal.state.evals).findLast((run) => run.key === key);

  const costs = agents.map(({ agent, model }, place) => {
    const settled = resumes?.results.filter((result) => result.agent === place && isSettled(result)) ?? [];
    const tasks = cases.length - settled.length;
    const sample = earlierCosts(context, agent, model);
    const mean = sample.reduce((sum, usd) => sum + usd, 0) / sample.length;
    return { agent, model, tasks, usd: sample.length > 0 ? mean * tasks : null, sample: sample.length };
  });
  const byDefault = costs.reduce(
    (sum, { tasks, usd }) => sum + Math.max(2 * (usd ?? 0), USD_PER_TASK * tasks),
    0,
  );
  const budget = request.usd ?? resumes?.usd ?? Math.ceil(byDefault);
  const estimate = {
    run: resumes?.alias ?? null,
    cases: cases.length,
    agents: costs,
    spent: resumes ? spentByRun(journal.state, resumes.id) : 0,
    budget,
    notices: noticesOf(cases, bindings, budget),
  };
  return { key, agents, cases, bindings, resumes, estimate };
}

/** As for any task, but without the shared memory, which may hold an answer. */
async function bindAgent(
  { services, caller: { env }, root, settings }: EvalContext,
  { model, provider }: EvalRequest,
  { agent: name, instructions }: EvalRequest["agents"][number],
): Promise<Binding> {
  const { journal, secrets } = services;
  const chosen = chooseAgent(services, root, { agent: name, model }, settings.agentTrust);
  const saved = Persona.parse(journal.blobs.get(chosen.persona));
  const persona = journal.blobs.put({
    instructions: secrets.mask(instructions?.trim() ?? saved.instructions),
    memory: "",
  });
  return bind(services, { env, settings, agent: { ...chosen, persona }, mode: "auto", model, provider });
}

/** What the agent's latest cases cost on that model, or else its other tasks in this repository. */
function earlierCosts({ services: { journal }, root }: EvalContext, agent: string, model: string): number[] {
  const { tasks, projects } = journal.state;
  const own = Object.values(tasks).filter(
    ({ binding, state, spent }) =>
      binding.agent?.name === agent &&
      binding.model.roles.coder.name === model &&
      isFinished(state) &&
      spent.usd > 0,
  );
  const here = own.filter((task) => projects[task.project]?.root === root && !actionsOf(task).answers);
  const ofEvals = (some: Task[]): Task[] => some.filter((task) => task.eval);
  const sample = [ofEvals(here), here, ofEvals(own)].find(({ length }) => length > 0) ?? [];
  return sample.slice(-TASKS_SAMPLED).map(({ spent }) => spent.usd);
}

function noticesOf(cases: Located[], bindings: Binding[], budget: number): string[] {
  const toClone = new Set(
    cases.flatMap(({ line, root }) => ("repo" in line.case && !existsSync(root) ? line.case.repo : [])),
  );
  const unpriced = new Set(bindings.flatMap(({ model }) => unpricedModels(model)));
  const [first] = bindings;
  const perTask = first && limitsOf({ budget: {}, binding: first }).usd;
  return [
    perTask !== undefined &&
      perTask < budget &&
      `An agent that has spent ${dollars(perTask)} on one case is stopped, and graded on what it has.`,
    toClone.size > 0 && `It first clones ${someOf([...toClone])} from GitHub.`,
    unpriced.size > 0 &&
      `No price is known for ${[...unpriced].join(" or ")}, so the run's budget cannot count it. To give a price, set model.prices.`,
  ].filter((notice) => notice !== false);
}
