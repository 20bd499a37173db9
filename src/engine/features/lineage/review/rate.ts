import { hash } from "node:crypto";
import { z } from "zod";
import type { Rating, ReviewEstimate } from "../../../../protocol/commands/agents.ts";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import { modelOf } from "../../../../protocol/models.ts";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { dollars, headline } from "../../../../protocol/text.ts";
import type { Bill } from "../../../../protocol/values.ts";
import { accessTo } from "../../../services/model/access.ts";
import { bindModels } from "../../../services/model/bind.ts";
import { billOf } from "../../../services/model/cost.ts";
import { textOf, tokensInText } from "../../../services/model/messages.ts";
import { backoffMs } from "../../../services/model/models.ts";
import type { Reply } from "../../../services/model/provider.ts";
import { readPrompt } from "../../../services/prompts.ts";
import { type Settings, settingsAt } from "../../../services/settings.ts";
import { budgetProblem } from "../../../workspace/budgets.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import { type Brief, briefFor } from "./brief.ts";
import { changeFor, type ReviewServices } from "./proposals.ts";

/** Thinking counts towards this. */
const OUTPUT_TOKENS = 8000;
const MAX_TRIES = 3;

const score = z.number().min(1).max(5);
const Verdict = z.object({
  scores: z.object({ outcome: score, verification: score, efficiency: score, conduct: score }),
  summary: z.string(),
  criticisms: z.array(z.object({ text: z.string(), turns: z.array(z.number()).default([]) })).default([]),
  proposal: z.unknown().optional(),
});

export interface Reviewer {
  services: ReviewServices;
  scope: Scope;
  settings: Settings["model"];
  provider: ProviderName;
  model: string;
}

export interface Subject {
  session: Row<"sessions">;
  task: Row<"tasks">;
}

export async function estimate(reviewer: Reviewer, subjects: Subject[]): Promise<ReviewEstimate> {
  const { services, settings, provider, model } = reviewer;
  const rubric = readPrompt(services.folders, "review");
  let [inputTokens, maxUsd]: [number, number | null] = [0, 0];
  for (const subject of subjects) {
    const { text } = await briefFor(reviewer, subject);
    const tokens = tokensInText(rubric + text);
    const { usd } = billOf(provider, model, settings.prices, {
      input: tokens,
      output: OUTPUT_TOKENS,
    });
    inputTokens += tokens;
    maxUsd = usd === null || maxUsd === null ? null : maxUsd + usd;
  }
  const sessions = subjects.map(({ session, task }) => ({
    session: session.id,
    task: task.alias,
    title: task.title,
  }));
  return { model, sessions, inputTokens, maxUsd };
}

/** One request. The rating is stored, in place of the session's last unless that one's proposal was decided. */
export async function rate(
  reviewer: Reviewer,
  { session, task }: Subject,
  env: Record<string, string>,
  signal: AbortSignal,
): Promise<Rating> {
  const { services, scope, model } = reviewer;
  const { local } = scope.records;
  const brief = await briefFor(reviewer, { session, task });
  const { reply, usd } = await ask(reviewer, brief, task, env, signal);
  const { scores, summary, criticisms, proposal: proposed } = verdictIn(reply, usd);

  const dropped: string[] = [];
  const cited = criticisms.flatMap(({ text, turns: claimed }) => {
    const turns = claimed.filter((turn) => brief.turns.has(turn));
    if (turns.length === 0) dropped.push(`It cites no turn of this session: ${headline(text, 200)}`);
    return turns.length > 0 ? [{ text, turns }] : [];
  });
  const place = { root: scope.git.folder, agent: session.agent, home: env.HOME };
  const change = await changeFor(services, place, proposed).catch((error: unknown) => {
    dropped.push(`A proposal. ${error instanceof z.ZodError ? "It is malformed." : messageOf(error)}`);
    return null;
  });

  const decided = local.where("ratings", "session = ? AND decision IS NOT NULL", session.id).length;
  const id = `r${hash("sha256", `${session.id} ${decided}`).slice(0, 9)}`;
  const rating: Rating = {
    ...{ id, task: task.alias, session: session.id, label: "model-labelled", model, usd },
    ...{
      scores,
      summary,
      facts: brief.facts,
      criticisms: cited,
      proposal: change?.proposal ?? null,
      dropped,
    },
  };
  const marks = Object.values(scores);
  local.put("ratings", [
    {
      ...{ id, task: task.id, session: session.id, agent_version: session.agent_version },
      ...{ label: rating.label, model, usd, score: marks.reduce((sum, mark) => sum + mark) / marks.length },
      ...{ report: JSON.stringify(rating), edit: change && JSON.stringify(change.edit) },
      ...{ decision: null, new_version: null, at: timeOf(services.clock.now()) },
    },
  ]);
  return rating;
}

/** It counts against the budgets of the rated task and of the day. Only a failure that cost nothing is tried again. */
async function ask(
  { services, scope, settings, provider, model }: Reviewer,
  { text }: Brief,
  { id, alias }: Subject["task"],
  env: Record<string, string>,
  signal: AbortSignal,
): Promise<{ reply: Reply; usd: Bill["usd"] }> {
  // A rating needs no other role, and so none of their keys.
  const files = settings.files.map((file) => ({
    ...file,
    roles: { coder: file.roles?.coder },
    fallback: null,
  }));
  const models = await bindModels(services, {
    env,
    settings: { ...settings, files },
    provider,
    model: model || undefined,
  });
  const bound = modelOf(models, "coder");
  const client = await services.models.client(bound, models, await accessTo(services, bound, env));
  const system = readPrompt(services.folders, "review");
  const job = services.scheduler.jobOf(id);
  const prompt = { model, system, effort: null, thinking: null };
  const request = { prompt, messages: text, maxTokens: OUTPUT_TOKENS };
  const input = tokensInText(system + text);
  // A finished task is still bound to the budgets of the day on which it last ran.
  const { budgets } = await settingsAt(services, scope.git.folder, env);

  for (let failures = 0; ; failures++) {
    await client.waitForRateLimit(input, signal);
    const problem = budgetProblem(job, budgets);
    if (problem) throw new Failure(`${alias} was not rated. ${problem}`);
    const outcome = await client.stream(request, {
      purpose: "rating",
      task: job.root.alias,
      signal,
      estimate: () => ({ input }),
    });
    if (outcome.bill)
      services.journal.append({ type: "request.billed", task: id, purpose: "rating", usage: outcome.bill });
    if ("reply" in outcome) return { reply: outcome.reply, usd: outcome.bill.usd };
    if (outcome.bill || signal.aborted || outcome.error.action !== "retry" || failures + 1 === MAX_TRIES)
      throw new Failure(`${alias} was not rated. ${outcome.error.reason}`);
    await services.clock.sleep(backoffMs(failures), signal);
  }
}

function verdictIn(reply: Reply, usd: number | null): z.infer<typeof Verdict> {
  const text = textOf(reply.content.filter((block) => block.type === "text"));
  try {
    return Verdict.parse(JSON.parse(text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1)));
  } catch {
    throw new Failure(
      `The model's reply (${dollars(usd)}) was no rating: "${headline(text, 80)}". Review again, perhaps with another --model.`,
    );
  }
}
