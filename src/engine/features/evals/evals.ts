import { randomUUID } from "node:crypto";
import type { EvalRequest, Prediction } from "../../../protocol/commands/evals.ts";
import { evalReport, type EvalReport } from "../../../protocol/eval-report.ts";
import type { EvalRun } from "../../../protocol/evals.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { getOrCompute } from "../../base/maps.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import type { Services } from "../../services/services.ts";
import type { CommandContext, Handlers } from "../../tasks/handlers.ts";
import type { Caller } from "../../tasks/job.ts";
import type { Scheduler } from "../../tasks/scheduler.ts";
import { findCases } from "./find-cases.ts";
import { findCandidates } from "./history.ts";
import { makeCase } from "./make.ts";
import { planRun } from "./plan.ts";
import { Runner } from "./run.ts";
import { type EvalContext, evalContext, Workbench } from "./workbench.ts";

/**
 * Serves `eval`. What a command has set going ends with its client's connection, since spending that no list of tasks
 * shows must not go on unwatched.
 */
export class Evals {
  readonly handlers = {
    "eval.candidates": async (_, { caller }) => {
      const { root, settings } = await this.#contextOf(caller, await findRoot(caller.cwd));
      return { changes: await findCandidates(new Git(root)), atOnce: settings.maxAgents };
    },

    "eval.prove": (params, command) =>
      this.#during(command, async (signal) => makeCase(await this.#benchOf(command), params, signal)),

    "eval.cases": async ({ file }, { caller }) =>
      findCases(await findRoot(caller.cwd), Object.values(this.services.journal.state.evals), file),

    "eval.estimate": async (request, { caller }) =>
      (await planRun(await this.#contextOf(caller), request)).estimate,

    "eval.run": (request, command) =>
      this.#during(command, (signal) => this.#run(request, command.caller, signal)),

    "eval.report": async ({ run }, { caller }) => evalReport(this.#find(run, await rootOrFolder(caller))),

    "eval.predictions": async ({ run, agent }, { caller }) =>
      this.#predictions(this.#find(run, await rootOrFolder(caller)), agent),
  } satisfies Partial<Handlers>;

  readonly #closing = new AbortController();
  /** The work in flight, with the connection that it is for. */
  readonly #work = new Map<Promise<unknown>, AbortSignal>();
  /** The one for each connection's `eval make`. */
  readonly #benches = new WeakMap<AbortSignal, Promise<Workbench>>();
  /** By a run's key. A run that has just been left may still be waiting for a command. */
  readonly #runs = new KeyedMutex();

  constructor(
    private readonly services: Services,
    private readonly scheduler: Scheduler,
  ) {}

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#work.keys());
  }

  #during<Result>({ gone }: CommandContext, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const done = work(AbortSignal.any([gone, this.#closing.signal])).finally(() => this.#work.delete(done));
    this.#work.set(done, gone);
    return done;
  }

  async #contextOf(caller: Caller, root?: string): Promise<EvalContext> {
    return evalContext(this.services, this.scheduler, caller, root ?? (await rootOrFolder(caller)));
  }

  #benchOf({ caller, gone }: CommandContext): Promise<Workbench> {
    return getOrCompute(this.#benches, gone, async () => {
      const context = await this.#contextOf(caller, await findRoot(caller.cwd));
      const bench = new Workbench(context, randomUUID(), context.root);
      gone.addEventListener("abort", () => {
        const own = [...this.#work].flatMap(([work, connection]) => (connection === gone ? work : []));
        Promise.allSettled(own)
          .then(() => bench.close())
          .catch((error: unknown) => console.error("After eval make:", error));
      });
      return bench;
    });
  }

  async #run(request: EvalRequest, caller: Caller, signal: AbortSignal): Promise<EvalReport> {
    const context = await this.#contextOf(caller);
    const first = await planRun(context, request);
    return this.#runs.run(first.key, async () => {
      signal.throwIfAborted();
      // Another client may have started the same run meanwhile.
      const plan = first.resumes || request.again ? first : await planRun(context, request);
      const runner = new Runner(context, plan, signal);
      await runner.run(request);
      return evalReport(this.#find(runner.id, context.root));
    });
  }

  #find(name: string | undefined, root: string): EvalRun {
    const runs = Object.values(this.services.journal.state.evals);
    const found = runs.findLast((run) =>
      name === undefined ? run.root === root : [run.id, run.alias].includes(name),
    );
    if (found) return found;
    throw new UsageError(
      name === undefined
        ? "No eval has been run here. `pitwall eval make` finds cases, and `pitwall eval run` gives them to agents."
        : `There is no run ${name}. ${runs.length > 0 ? `The latest is r${runs.length}.` : "None has been made."}`,
    );
  }

  /** An agent that was stopped from outside has none yet. */
  async #predictions(run: EvalRun, place: number): Promise<Prediction[]> {
    const { agents, results } = evalReport(run);
    const { agent, model } = agents[place] ?? {};
    const predictions: Prediction[] = [];
    for (const { case: id, agent: by, outcome, task, work } of results) {
      if (by !== place || task === null || work === null || outcome === "unfinished") continue;
      const {
        store,
        task: { base },
      } = this.scheduler.jobOf(task.id);
      const patch = await store.run(["diff-tree", "-r", "--patch", "--binary", base.commit, work]);
      predictions.push({
        instance_id: id,
        model_name_or_path: `pitwall.${agent}.${model}`,
        model_patch: patch && `${patch}\n`,
      });
    }
    return predictions;
  }
}

/** SWE-bench's instances bring their own repositories, so they can be run from any folder. */
function rootOrFolder({ cwd }: Caller): Promise<string> {
  return findRoot(cwd).catch(() => cwd);
}
