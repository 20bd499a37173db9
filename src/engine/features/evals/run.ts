// Gives each case to each agent, and grades the work. All that it needs to go on after a kill is in the journal.
import { randomUUID } from "node:crypto";
import { limitsOf, usedUp } from "../../../protocol/budget.ts";
import { type EvalRequest, PASSED_OVER } from "../../../protocol/commands/evals.ts";
import { type EvalResult, isSettled, runBudgetProblem, tasksOfRun } from "../../../protocol/evals.ts";
import type { JournalEvent } from "../../../protocol/events.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { isActive, isFinished, type Task } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import type { Binding } from "../../../protocol/values.ts";
import { getOrCompute } from "../../base/maps.ts";
import type { Job } from "../../tasks/job.ts";
import { lacksSetup } from "../../tasks/kinds/case.ts";
import { pause } from "../../tasks/steering.ts";
import { withdrawals } from "../../workspace/approvals.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { baseOf, type Located, takeCase } from "./cases.ts";
import { type CaseEnvironment, environmentsOf } from "./environment.ts";
import { type Case, grade, type Proof, prove } from "./grading.ts";
import type { Plan } from "./plan.ts";
import { type EvalContext, freeWorkspace, movesThrough, Workbench } from "./workbench.ts";

/** With the waits between them, about a minute. An ordinary task goes on trying for ever. */
const MAX_FAILED_REQUESTS = 8;
/** After this many tasks in a row that something stopped, the rest would fare no better. */
const MAX_UNFINISHED = 3;

type Verdict = Pick<EvalResult, "outcome" | "reason">;

/** A case that is ready for agents. Without a proof, their work is only a prediction. */
interface Ready {
  bench: Workbench;
  case: Case;
  environment: CaseEnvironment;
  proof: Proof | null;
  /** Why there is none. */
  problem: string | null;
}

export class Runner {
  readonly id: string;
  /** By repository. */
  readonly #benches = new Map<string, Promise<Workbench>>();
  #unfinished = 0;

  constructor(
    private readonly context: EvalContext,
    private readonly plan: Plan,
    private readonly signal: AbortSignal,
  ) {
    this.id = plan.resumes?.id ?? randomUUID();
  }

  /** As many cases at once as the pool has slots, each with all its agents, so that an early end leaves whole pairs. */
  async run({ file }: EvalRequest): Promise<void> {
    const { id, plan, signal } = this;
    const { services, root, settings, caller } = this.context;
    const { journal } = services;
    const alias = plan.resumes?.alias ?? `r${Object.keys(journal.state.evals).length + 1}`;
    const [{ key, agents }, cases] = [plan, plan.cases.map(({ line }) => line.id)];
    const run = { id, alias, key, root, file, cases, agents, usd: plan.estimate.budget };
    journal.append({ type: "eval.started", run, by: caller.actor });

    const queue = plan.cases.values();
    const work = async (): Promise<void> => {
      for (const located of queue) {
        if (signal.aborted || this.#unfinished >= MAX_UNFINISHED) return;
        await this.runCase(located);
      }
    };
    await Promise.all(Array.from({ length: settings.maxAgents }, work));
    const closed = await Promise.allSettled(
      [...this.#benches.values()].map(async (bench) => (await bench).close()),
    );
    for (const each of closed) if (each.status === "rejected") console.error("After an eval:", each.reason);
  }

  private async runCase(located: Located): Promise<void> {
    const { id } = located.line;
    const { state } = this.context.services.journal;
    const settled = state.evals[this.id]?.results.filter((each) => each.case === id && isSettled(each)) ?? [];
    const open = [...this.plan.bindings.entries()].filter(
      ([place]) => !settled.some(({ agent }) => agent === place),
    );
    const overBudget = runBudgetProblem(state, this.id);
    const hasWork = (place: number): boolean =>
      this.tasksFor(id, place).some((task) => isFinished(task.state));
    if (open.length === 0) return;
    if (overBudget !== null && !open.some(([place]) => hasWork(place))) {
      for (const [place] of open) this.record(id, place, { outcome: "unfinished", reason: overBudget });
      return;
    }

    const ready = this.prepare(located);
    await Promise.all(
      open.map(async ([place, binding]) => {
        const verdict = await ready
          .then((prepared) => this.runAgent(prepared, place, binding))
          .catch((error: unknown): Verdict => ({
            outcome: "broken",
            reason: headline(messageOf(error), 400),
          }));
        if (!this.signal.aborted) this.record(id, place, verdict);
      }),
    );
  }

  /** Tries the case with its real fix and without, so that nothing is spent on a broken one. */
  private async prepare(located: Located): Promise<Ready> {
    const base = await baseOf(this.context, located);
    const bench = await getOrCompute(this.#benches, located.root, () => this.openBench(located.root));
    const taken = await takeCase(bench, located.line, base);
    const environments = await environmentsOf(bench.store, taken, bench.commands);
    const proof = taken.commit === base ? null : await prove(bench, taken, environments, this.signal);
    if (proof && !("passedOver" in proof))
      return { bench, case: taken, environment: proof.environment, proof, problem: null };

    const log = proof?.job ? ` See \`pitwall log ${proof.job.task.alias}\`.` : "";
    const cause = proof ? PASSED_OVER[proof.passedOver] : "it has no patches that apply";
    const problem = `The case cannot be graded here: ${cause}.${log}`;
    if (!("repo" in located.line.case)) throw new Error(problem);
    // SWE-bench's harness has environments of its own, and wants a prediction for every instance.
    return { bench, case: taken, environment: { ...environments[0], check: null }, proof: null, problem };
  }

  /** The cache is filled from a commit that all the cases start from or after, so that it holds no answer. */
  private async openBench(root: string): Promise<Workbench> {
    const { context, plan, signal } = this;
    const bench = new Workbench(context, this.id, root);
    const own = plan.cases.filter((located) => located.root === root);
    const bases = await Promise.all(own.map((located) => baseOf(context, located).catch(() => [])));
    const oldest = await bench.repo.ask(["merge-base", "--octopus", ...bases.flat()]);
    if (oldest === null) return bench;
    await bench.take(oldest);
    const { case: written } = (own[bases.indexOf(oldest)] ?? own[0])?.line ?? {};
    const given = written && !("repo" in written) ? written : {};
    const start = { ...given, base: oldest, commit: oldest };
    const [environment] = await environmentsOf(bench.store, start, bench.commands);
    await bench.fillCache(oldest, environment, signal);
    return bench;
  }

  private async runAgent(ready: Ready, place: number, binding: Binding): Promise<Verdict> {
    const job = await this.taskFor(ready, place, binding);
    try {
      await this.drive(job);
    } finally {
      await freeWorkspace(job);
    }
    if (lacksSetup(job)) return { outcome: "broken", reason: "The set-up fails on the case's base." };
    const stopped = stoppedFromOutside(job);
    if (stopped) return stopped;
    if (!isFinished(job.task.state)) giveUp(job);
    if (!ready.proof) return { outcome: "ungraded", reason: ready.problem };
    const fault = await grade(job, ready.case, ready.proof, lastCheckpoint(job), this.signal);
    return { outcome: fault === null ? "solved" : "failed", reason: fault };
  }

  /** The task that an earlier start left, set going again if it was paused, or else a new one. */
  private async taskFor(
    { bench, case: given, environment }: Ready,
    place: number,
    binding: Binding,
  ): Promise<Job> {
    const { scheduler, caller } = this.context;
    this.signal.throwIfAborted();
    const earlier = this.tasksFor(given.id, place).at(-1);
    const job = earlier && scheduler.jobOf(earlier.id);
    if (!job || job.task.state === "cancelled" || lacksSetup(job)) {
      const { id, goal, base } = given;
      const added = await bench.addTask({ case: id, goal, base, environment, agent: { place, binding } });
      added.agent.prepare();
      return added;
    }
    job.environment = caller.env;
    const bound = {
      type: "task.bound",
      task: job.task.id,
      binding: bench.sealed(binding, environment),
    } as const;
    if (job.task.state === "paused") job.journal.append(bound, job.moved("queued", null));
    return job;
  }

  /** Until the task has stopped. It is paused when the client leaves, or the model's service stays down. */
  private async drive(job: Job): Promise<void> {
    const { journal, scheduler } = job;
    let failures: string[] = [];
    const unsubscribe = journal.onEvent((event) => {
      if (!("task" in event) || event.task !== job.task.id) return;
      const error = errorOf(event);
      if (error !== undefined) failures = error === null ? [] : [...failures, error];
    });
    try {
      scheduler.wake(job);
      await journal.until(
        () => !isActive(job.task.state) || failures.length >= MAX_FAILED_REQUESTS,
        this.signal,
      );
      if (!isActive(job.task.state)) return;
      job.stop("paused", `${failures.length} requests in a row failed. ${failures.at(-1) ?? ""}`);
      scheduler.stopWaiting(job);
    } catch (error) {
      if (isActive(job.task.state)) await pause(job, this.context.caller.actor);
      throw error;
    } finally {
      unsubscribe();
    }
  }

  private record(id: string, place: number, verdict: Verdict): void {
    const { services, scheduler } = this.context;
    const tasks = this.tasksFor(id, place);
    const job = tasks.map((task) => scheduler.jobOf(task.id)).at(-1);
    const sum = (of: (task: Task) => number): number => tasks.reduce((total, task) => total + of(task), 0);
    const result: EvalResult = {
      ...{ case: id, agent: place, outcome: verdict.outcome },
      reason: verdict.reason && services.secrets.mask(verdict.reason),
      task: job ? { id: job.task.id, alias: job.task.alias } : null,
      version: job?.session?.agentVersion ?? null,
      work: job?.session ? lastCheckpoint(job) : null,
      usd: tasks.some(({ usage }) => usage.usd === null) ? null : sum(({ spent }) => spent.usd),
      turns: sum(({ spent }) => spent.turns),
      seconds: Math.round(sum(({ spent }) => spent.minutes * 600)) / 10,
    };
    if (job && verdict.outcome !== "broken") this.#unfinished = isSettled(result) ? 0 : this.#unfinished + 1;
    services.journal.append({ type: "eval.graded", run: this.id, result });
  }

  private tasksFor(id: string, place: number): Task[] {
    const tasks = tasksOfRun(this.context.services.journal.state, this.id);
    return tasks.filter((task) => task.eval?.case === id && task.eval.agent === place);
  }
}

/** A request's error, null for one that went well, and undefined for any other event. */
function errorOf(event: JournalEvent): string | null | undefined {
  if (event.type === "model.failed" || event.type === "gateway.finished") return event.error;
  return event.type === "model.replied" && event.usage.output > 0 ? null : undefined;
}

/** Null when the agent has had its chance: it finished, gave up, got stuck or used up its own budget. */
function stoppedFromOutside(job: Job): Verdict | null {
  const { task, journal } = job;
  if (task.state !== "paused" && task.state !== "cancelled") return null;
  const moves = journal.eventsOfType(task.id, "task.moved");
  const since = moves.findLast(({ state }) => state === "running")?.seq ?? 0;
  const events = journal.eventsOf(task.id, { after: since });
  const reason = task.reason?.replace(/ Then run `pitwall resume .*/, "") ?? null;
  if (moves.at(-1)?.by) return { outcome: "unfinished", reason };
  if (usedUp(limitsOf(task), task.spent).length > 0) return null;
  if (events.some(({ type }) => type === "outage.lasted")) return { outcome: "broken", reason };
  const isOutage = typeof events.map(errorOf).findLast((error) => error !== undefined) === "string";
  const isOutside = isOutage || task.spent.turns === 0 || (budgetProblem(job) ?? job.obstacle) !== null;
  if (isOutside) return { outcome: "unfinished", reason };
  return job.brokeDownAt > since ? { outcome: "broken", reason } : null;
}

/** Ends a task that would wait for a person. */
function giveUp(job: Job): void {
  const { id, reason } = job.task;
  job.agent.dropCalls("the task has ended.");
  job.journal.append(...withdrawals(job), ...movesThrough(id, ["queued", "running", "failed"], reason));
}
