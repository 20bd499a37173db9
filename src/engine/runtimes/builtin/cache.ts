// The prompt cache: why a request missed it, and keeping it from expiring.
import { type BoundModel, isSameService } from "../../../protocol/models.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { isActive, type RuntimeSession } from "../../../protocol/state.ts";
import type { CacheMiss, Usage } from "../../../protocol/values.ts";
import { priceOf } from "../../services/model/catalog.ts";
import { imagesAmong, type Message } from "../../services/model/messages.ts";
import { capabilitiesOf } from "../../services/model/models.ts";
import type { AgentState } from "./state.ts";
import { cachingOf, isCacheCold } from "./window.ts";

/** How long before a cache entry expires it is renewed. */
const MARGIN_MS = 30_000;
/** For prices by which a read costs next to nothing. */
const MAX_READS = 50;
/** The service's usual ratio, for a model whose price is not known. */
const USUAL_PRICE = { cacheRead: 0.1, cacheWrite: 1.25 };

/** Services that cache by themselves leave out shorter prompts. */
const MIN_AUTOMATIC_TOKENS = 1024;

const NEW_WINDOW: Record<RuntimeSession["cause"], Omit<CacheMiss, "tokens"> | null> = {
  start: null,
  "context-full": { cause: "compacted", detail: "the context window was full" },
  rewound: { cause: "compacted", detail: "the task was rewound" },
  asked: { cause: "compacted", detail: "you asked for it" },
  rejected: { cause: "compacted", detail: "the service no longer accepted the transcript" },
  "cache-cold": { cause: "expired", detail: "the task went on from its snapshot, which was cheaper" },
  "session-lost": { cause: "model changed", detail: "another agent took over" },
  "handed-over": { cause: "model changed", detail: "another agent took over" },
  "model-changed": { cause: "model changed", detail: "each model and effort has its own cache" },
};

/** The tokens of a reply's prompt that were paid for in full again, and why. `session` is as it was before the request. */
export function cacheMissOf(
  agent: AgentState,
  session: RuntimeSession,
  model: BoundModel,
  usage: Usage,
  sentAt: number,
): CacheMiss | null {
  // The task may have been given another model while this one replied.
  const capabilities = capabilitiesOf(model);
  const caching = cachingOf({ capabilities });
  if (session.turns === 0) {
    const cause = NEW_WINDOW[session.cause];
    // Without a cache, only leaving a model that had one loses anything.
    const isCounted = caching === "automatic" || session.cause === "model-changed";
    const tokens = usage.cacheWrite + (isCounted && usage.cacheWrite === 0 ? usage.input : 0);
    return cause && tokens > 0 ? { ...cause, tokens } : null;
  }
  const tokens = session.cachedTokens - usage.cacheRead;
  const isTooShort = caching === "automatic" && session.cachedTokens < MIN_AUTOMATIC_TOKENS;
  if (tokens <= capabilities.cacheStepTokens || isTooShort) return null;
  const miss = (cause: CacheMiss["cause"], detail: string): CacheMiss => ({ cause, tokens, detail });
  if (isCacheCold({ capabilities }, session, sentAt)) {
    const minutes = Math.round((sentAt - session.cacheUsedAt) / 60_000);
    return miss("expired", `${minutes} minutes had passed since the last request`);
  }
  const { transcript } = agent;
  const changed = transcript.firstChange();
  if (changed) return miss("prefix changed", `${changed} differs from what was sent before`);
  const before = agent.modelOfLastReply();
  if (before && !isSameService(before, model))
    return miss("model changed", "the request went to another address, which has its own cache");
  if (before && before.keyFingerprint !== model.keyFingerprint)
    return miss("model changed", "the request went with another key, and each account has its own cache");
  if (caching === "automatic")
    return miss("unexplained", "the same bytes were sent in time, and this service promises no cache hit");
  const showsImage = ({ content }: Message): boolean => imagesAmong(content).length > 0;
  if (transcript.unanswered.some(showsImage) && !transcript.answered.some(showsImage))
    return miss("first image", "the service caches a conversation with images apart");
  return miss("unexplained", "the same bytes were sent in time, so the service dropped its entry");
}

/**
 * While an agent waits for a person, a long command or a helper, reads its cache just before it would expire.
 * It stops once those reads would have cost more than writing the cache again.
 */
export function keepWarm(agent: AgentState): void {
  agent.stopWarming();
  agent.warming = new AbortController();
  // Warming only saves money, so the task goes on if it fails.
  warm(agent, agent.warming.signal).catch(() => undefined);
}

async function warm(agent: AgentState, signal: AbortSignal): Promise<void> {
  const { context } = agent;
  const { clock, models } = agent.services;
  const { model } = agent;
  const { prices } = context.task.binding.model;
  const server = `${model.provider} ${model.baseUrl}`;
  const { session: first, sessionIds: ids } = context;
  if (
    !first ||
    first.cachedTokens === 0 ||
    cachingOf(agent) !== "marked" ||
    agent.capabilities.warms === false
  )
    return;
  const { cacheRead, cacheWrite } =
    priceOf(model.provider, first.model, prices, first.cachedTokens) ?? USUAL_PRICE;

  const isWorthIt = (): boolean => {
    const { task, session } = context;
    // The initializer's session is over once its plan runs.
    const willGoOn = (isActive(task.state) || task.state === "waiting") && !isCoordinating(task);
    if (session?.id !== first.id || !willGoOn || isCacheCold(agent, session, clock.now())) return false;
    if (agent.isOutdated || !isSameService(agent.model, model)) return false;
    return !models.refusesWarming.has(server) && context.budgetProblem() === null;
  };

  for (let reads = 1; reads <= MAX_READS && reads * cacheRead < cacheWrite - cacheRead; reads++) {
    const expiresAt = (context.session?.cacheUsedAt ?? 0) + agent.capabilities.cacheTtlMs;
    await clock.sleep(expiresAt - MARGIN_MS - clock.now(), signal);
    if (!isWorthIt()) return;
    const client = await agent.readyClient(model, 0, signal);
    // The wait for the rate limit may have been long.
    if (!client.canWarm || !isWorthIt()) return;
    const sentAt = clock.now();
    const outcome = await client.warm(agent.transcript.lastRequest(), {
      purpose: "warm",
      task: context.root.alias,
      subtask: context.task.subtask,
      signal,
      estimate: () => ({ cacheRead: first.cachedTokens }),
    });
    if ("error" in outcome) {
      if (outcome.bill)
        context.record({ type: "request.billed", task: ids.task, purpose: "warm", usage: outcome.bill });
      if (!signal.aborted && outcome.error.action !== "retry") models.refusesWarming.add(server);
      return;
    }
    context.record({ type: "cache.warmed", ...ids, sentAt, usage: outcome.bill });
    // It missed the cache, so the next would too.
    if (outcome.bill.cacheRead === 0) return;
  }
}
