// Holds the budget against requests from a sandbox, and puts each one's bill in the journal.
import { randomUUID } from "node:crypto";
import { chargeOf, NOTHING_SPENT, plus, type Spent, usedUp } from "../../../protocol/budget.ts";
import { spentByRun } from "../../../protocol/evals.ts";
import { type BoundModel, isSameService, modelsOf } from "../../../protocol/models.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Bill, Budget } from "../../../protocol/values.ts";
import type { Clock } from "../../base/clock.ts";
import { limitsOf } from "../../services/model/catalog.ts";
import { billOf } from "../../services/model/cost.ts";
import type { TokenCounts } from "../../services/model/provider.ts";
import { budgetsOf } from "../../workspace/budgets.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { maySearch, type ModelRequest, Refusal } from "./request.ts";

/** For a model whose limits are not known. */
const LARGEST = { contextTokens: 1_000_000, outputTokens: 128_000 };
/** Reasoning is paid for and not streamed, so a reply that is cut off is charged by its time. */
const OUTPUT_TOKENS_PER_SECOND = 50;
/** Models that search the web without being given a tool. */
const SEARCHING_MODEL = /:online|search|sonar|compound|@preset/i;

/** The most that a request in flight can cost, and whose budget it comes from. */
interface Reservation {
  root: Task;
  most: Spent;
}

/** An engine's tasks share them, as they do the day's budget. */
const reservations = new WeakMap<JournalReader, Set<Reservation>>();

/** A budget is used up. The message says how to raise it. */
export class OverBudget extends Refusal {
  constructor(problem: string) {
    super(402, problem);
  }
}

export interface Outcome {
  error: string | null;
  /** Null when the service cannot have charged for it. */
  counts: TokenCounts | null;
  /** It ended before its last word: its caller hung up, the service was silent for too long, or the line broke. */
  isCutOff: boolean;
}

export class Spending {
  readonly #reserved: Set<Reservation>;
  /** The last answered request of the agent's conversation, whose start the service has cached. */
  #last = "";
  /**
   * How many of a session's turns have their request. A reply counts as a turn, and so does a request beyond these. It
   * is a tally, since a request may overtake the report of the reply before it.
   */
  #turns: { session: string | undefined; requested: number } | undefined;

  constructor(
    private readonly context: RuntimeContext,
    private readonly services: { journal: JournalReader; clock: Clock },
  ) {
    this.#reserved = reservations.get(services.journal) ?? new Set();
    reservations.set(services.journal, this.#reserved);
  }

  /** Whether the person chose the model that the request names. */
  isChosen(model: BoundModel, { model: name }: ModelRequest): boolean {
    return modelsOf(this.context.task.binding.model).some(
      (each) => each.name === name && isSameService(each, model),
    );
  }

  /**
   * Waits until the budget would hold even if every request in flight cost its most, so that the task goes over by one
   * request at worst. Records the request, and returns the function that records its outcome. Throws a Refusal.
   * `onWait` is called now and then while it waits.
   */
  async begin(
    model: BoundModel,
    request: ModelRequest,
    signal: AbortSignal,
    onWait: () => void,
  ): Promise<(outcome: Outcome) => void> {
    const { context, services } = this;
    const limits = { ...LARGEST, ...limitsOf(model.provider, request.model) };
    const maxOutput = Math.min(request.maxOutput ?? Infinity, limits.outputTokens);
    const prompt = Math.min(request.prompt.most, limits.contextTokens);
    const bill = (counts: TokenCounts): Bill =>
      billOf(model.provider, request.model, context.task.binding.model.prices, counts);
    const most = bill({ cacheWrite: prompt, hourWrite: prompt, output: maxOutput });
    const isChosen = this.isChosen(model, request);

    // Nothing is awaited between the last look and the reservation.
    for (;;) {
      signal.throwIfAborted();
      const problem = context.budgetProblem();
      if (problem) throw new OverBudget(problem);
      if (!isChosen) this.#checkOtherModel(request.model, most);
      if (this.#holds(true, isChosen ? NOTHING_SPENT : chargeOf(most))) break;
      onWait();
      await this.#nextEvent(signal);
    }

    const isConversation = request.hasTools && request.model === model.name;
    const { likely } = request.prompt;
    const cacheRead = isConversation
      ? Math.floor((likely * sharedLength(this.#last, request.json)) / request.json.length)
      : 0;
    const estimate = { input: likely - cacheRead, cacheRead };
    const usualOutput = Math.round(context.task.usage.output / Math.max(1, context.task.spent.turns));
    const { id: session, turns: replies = 0 } = context.session ?? {};
    if (!this.#turns || this.#turns.session !== session) this.#turns = { session, requested: replies };
    const turns = this.#turns;
    const isTurn = turns.requested > replies;
    if (!isTurn) turns.requested++;
    const ids = { ...context.ids, request: randomUUID(), model: request.model };
    context.record({
      type: "gateway.requested",
      ...ids,
      estimate: bill({ ...estimate, output: Math.min(maxOutput, usualOutput) }),
      ...(isTurn && { isTurn }),
    });
    const reservation = { root: context.root, most: chargeOf(most) };
    this.#reserved.add(reservation);
    const sentAt = services.clock.steady();

    return ({ error, counts, isCutOff }) => {
      this.#reserved.delete(reservation);
      // Its retry takes its place.
      if (counts === null) turns.requested--;
      const isAnswer = isConversation && error === null;
      if (isAnswer) this.#last = request.json;
      const seconds = isCutOff ? (services.clock.steady() - sentAt) / 1000 : 0;
      const output = Math.max(
        counts?.output ?? 0,
        Math.min(maxOutput, Math.floor(seconds * OUTPUT_TOKENS_PER_SECOND)),
      );
      const isCounted = [counts?.input, counts?.cacheRead, counts?.cacheWrite].some(
        (tokens = 0) => tokens > 0,
      );
      const usage = counts && bill({ ...counts, ...(!isCounted && estimate), output });
      context.record({ type: "gateway.finished", ...ids, error, usage, ...(isAnswer && { isConversation }) });
    };
  }

  /** Or less long, so that the agent is not taken to have hung while another task's reply takes its time. */
  async #nextEvent(signal: AbortSignal): Promise<void> {
    const { journal, clock } = this.services;
    const { seq } = journal.state;
    const over = new AbortController();
    await Promise.race([
      journal.until(() => journal.state.seq > seq, AbortSignal.any([signal, over.signal])),
      clock.sleep(1000 * this.context.task.binding.model.idleSeconds, over.signal),
    ]).finally(() => over.abort());
  }

  /** An agent may use other models, such as a small one for titles, but never to go over the budget. */
  #checkOtherModel(name: string, most: Bill): void {
    if (most.usd === null)
      throw new Refusal(
        400,
        `${name} is not the task's model and has no price, so no budget would hold. Use the task's model, or give this one a price in model.prices.`,
      );
    if (SEARCHING_MODEL.test(name) && !maySearch(this.context))
      throw new Refusal(400, `${name} searches the web, which this task may not.`);
    if (!this.#holds(false, chargeOf(most)))
      throw new Refusal(
        400,
        `${name} is not the task's model, and this request could cost more than is left of the budget. Use the task's model, or raise the budget.`,
      );
  }

  #holds(withReserved: boolean, more: Spent): boolean {
    const { journal, clock } = this.services;
    const now = clock.now();
    const { root } = this.context;
    const { state } = journal;
    const holds = (
      { budget, spent }: { budget: Budget; spent: Spent },
      shares: (other: Task) => boolean,
    ): boolean => {
      const reserved = [...this.#reserved].flatMap((each) =>
        withReserved && shares(each.root) ? each.most : [],
      );
      return usedUp(budget, [more, ...reserved].reduce(plus, spent)).length === 0;
    };
    const [own, today] = budgetsOf(state, root, now);
    const run = root.eval?.run;
    return (
      holds(own, ({ id }) => id === root.id) &&
      holds(today, () => true) &&
      (run === undefined ||
        holds(
          {
            budget: { usd: state.evals[run]?.usd },
            spent: { ...NOTHING_SPENT, usd: spentByRun(state, run) },
          },
          (other) => other.eval?.run === run,
        ))
    );
  }
}

/** How much of their start two texts have in common, to a few characters. */
function sharedLength(a: string, b: string): number {
  let length = 0;
  for (let step = 2 ** 16; step >= 16; step /= 16)
    while (length + step <= a.length && a.slice(length, length + step) === b.slice(length, length + step))
      length += step;
  return length;
}
