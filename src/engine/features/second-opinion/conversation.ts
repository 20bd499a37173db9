import { z } from "zod";
import { Failure } from "../../../protocol/failure.ts";
import { type BoundModel, modelOf, promptLimit } from "../../../protocol/models.ts";
import { headline } from "../../../protocol/text.ts";
import type { Binding } from "../../../protocol/values.ts";
import { cutToFit } from "../../base/fit.ts";
import { parseJson } from "../../base/json.ts";
import { callsIn, flawOf, refusalOf } from "../../runtimes/builtin/reply.ts";
import { accessTo } from "../../services/model/access.ts";
import { bindModels, wishesOf } from "../../services/model/bind.ts";
import {
  type Block,
  BYTES_PER_TOKEN,
  type Message,
  tagged,
  textOf,
  tokensIn,
  tokensInText,
  toolResult,
} from "../../services/model/messages.ts";
import { backoffMs, capabilitiesOf, type ModelClient } from "../../services/model/models.ts";
import type { Prompt, Reply } from "../../services/model/provider.ts";
import { readPrompt } from "../../services/prompts.ts";
import { settingsAt } from "../../services/settings.ts";
import type { Job } from "../../tasks/job.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import { DEFINITIONS, runCall } from "./tools.ts";

// The second agent's turns. They are kept in memory only: after a restart, the person asks again.

const MAX_TURNS = 15;
const MAX_TRIES = 4;
const MAX_RESULT_BYTES = 30_000;
const MAX_DIFF_BYTES = 200_000;
/** Shares of the window: for the diff, and from where the agent must answer. */
const DIFF_SHARE = 0.5;
const FULL_SHARE = 0.85;

const ANSWER_NOW = "You have no turns or no room left. Call no tool: answer now, with the JSON.";
const NOT_JSON = "That was not the JSON that is asked for. Reply with it alone.";

const Finding = z.object({
  path: z.string(),
  line: z.int().nullable().default(null),
  side: z.enum(["old", "new"]).catch("new"),
  text: z.string().regex(/\S/),
});
export type Finding = z.infer<typeof Finding>;

const Answer = z.object({ findings: z.array(Finding) });

export class Conversation {
  private readonly messages: Message[] = [];
  private readonly prompt: Prompt;
  /** The size of the last request and its reply, or before the first that of the prompt. */
  private tokens: number;
  private cachedMessages = 0;

  private constructor(
    private readonly job: Job,
    private readonly model: BoundModel,
    private readonly client: ModelClient,
    private readonly limit: number,
    private readonly budgets: Binding["budgets"],
  ) {
    const { thinking, providerOptions } = capabilitiesOf(model);
    const system = readPrompt(job.folders, "second-opinion");
    this.prompt = {
      model: model.name,
      effort: model.effort,
      system,
      tools: DEFINITIONS,
      thinking,
      providerOptions,
    };
    this.tokens = tokensInText(system + JSON.stringify(DEFINITIONS));
  }

  /** On the task's model, with the key and the config that a resume would take. Throws if no request may be sent. */
  static async open(job: Job, env: Record<string, string>): Promise<Conversation> {
    const { model: previous, agent: own } = job.root.binding;
    // pitwall's own loop reads the changes, whichever program made them.
    const agent = own && { ...own, program: undefined };
    const { model: settings, budgets } = await settingsAt(job, job.project.root, env);
    const problem = budgetProblem(job, budgets);
    if (problem) throw new Failure(problem);
    const models = await bindModels(job, { env, settings, previous, agent, ...wishesOf(previous) });
    const model = modelOf(models, "coder");
    const client = await job.models.client(model, models, await accessTo(job, model, env));
    return new Conversation(job, model, client, promptLimit(models), budgets);
  }

  get roomForDiff(): number {
    return Math.min(MAX_DIFF_BYTES, (this.limit - this.tokens) * DIFF_SHARE * BYTES_PER_TOKEN);
  }

  /** `commit` has the files that it may read. With `isCutShort`, it had to answer before it was ready. */
  async review(
    brief: Block[],
    commit: string,
    signal: AbortSignal,
  ): Promise<{ findings: Finding[]; isCutShort: boolean }> {
    let [news, isCutShort, hasErred] = [brief, false, false];
    for (let turn = 1; ; turn++) {
      const mustAnswer: boolean = isCutShort;
      isCutShort ||= turn >= MAX_TURNS || this.tokens + tokensIn(news) > this.limit * FULL_SHARE;
      const reply = await this.ask(
        isCutShort && !mustAnswer ? [...news, ...tagged("pitwall", ANSWER_NOW)] : news,
        signal,
      );
      const calls = callsIn(reply.content);
      const findings = calls.length === 0 ? findingsIn(reply) : null;
      if (findings) return { findings, isCutShort };
      if (calls.length > 0 && isCutShort)
        throw new Failure("It ran out of turns or room before it answered.");
      if (calls.length === 0 && hasErred)
        throw new Failure(`Its reply was no list of findings: "${headline(textOf(reply.content), 80)}"`);
      hasErred ||= calls.length === 0;
      news = calls.length === 0 ? tagged("pitwall", NOT_JSON) : await this.resultsOf(reply, commit);
    }
  }

  private async resultsOf({ content }: Reply, commit: string): Promise<Block[]> {
    const { store, secrets } = this.job;
    const calls = callsIn(content);
    const left = (this.limit * FULL_SHARE - this.tokens) * BYTES_PER_TOKEN;
    const room = Math.min(MAX_RESULT_BYTES, left / calls.length);
    const results: Block[] = [];
    for (const call of calls) {
      const { text, failed = false } = await runCall(call, { store, commit });
      results.push(...toolResult(call.id, cutToFit(secrets.mask(text), room, "ask for less"), failed));
    }
    return results;
  }

  /** One turn, paid from the task's budget. */
  private async ask(news: Block[], signal: AbortSignal): Promise<Reply> {
    const { job, client, model, prompt, messages, cachedMessages } = this;
    messages.push({ role: "user", content: news });
    const input = this.tokens + tokensIn(news);
    const room = (model.contextTokens ?? Infinity) - input;
    const maxTokens = Math.max(1, Math.min(capabilitiesOf(model).outputTokens.usual, room));
    const request = {
      prompt,
      messages: [...messages],
      cachedMessages,
      maxTokens,
      cacheKey: `opinion-${job.task.id}`,
    };
    for (let tries = 1; ; tries++) {
      await client.waitForRateLimit(tokensIn(news), signal);
      const problem = budgetProblem(job, this.budgets);
      if (problem) throw new Failure(problem);
      const outcome = await client.stream(request, {
        purpose: "second-opinion",
        task: job.root.alias,
        subtask: job.task.subtask,
        signal,
        estimate: () => ({ input }),
      });
      if (outcome.bill)
        job.journal.append({
          type: "request.billed",
          task: job.task.id,
          purpose: "second-opinion",
          usage: outcome.bill,
        });
      signal.throwIfAborted();
      if ("error" in outcome) {
        if (outcome.error.action !== "retry" || tries === MAX_TRIES) throw new Failure(outcome.error.reason);
        await job.clock.sleep(backoffMs(tries - 1), signal);
        continue;
      }
      const { reply, bill } = outcome;
      const flaw = reply.stopReason === "refusal" ? refusalOf(reply) : flawOf(reply)?.[0];
      if (flaw) throw new Failure(flaw);
      this.cachedMessages = messages.length;
      this.tokens = bill.input + bill.cacheRead + bill.cacheWrite + bill.output;
      messages.push({ role: "assistant", content: reply.content });
      return reply;
    }
  }
}

/** A model may put words or a code fence around its JSON. */
function findingsIn({ content }: Reply): Finding[] | null {
  const text = textOf(content);
  const json = text.slice(text.search(/\{\s*"findings"/), text.lastIndexOf("}") + 1);
  return Answer.safeParse(parseJson(json)).data?.findings ?? null;
}
