import { spentToday, tightest } from "../../../protocol/budget.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { isFinished } from "../../../protocol/state.ts";
import { modelView } from "../../../protocol/views.ts";
import { readConfig, writeConfigKey } from "../../base/config/file.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { costOf } from "../../services/model/cost.ts";
import { knownProject, settingsAt } from "../../services/settings.ts";
import { refuseBudget } from "../../tasks/terminal-binding.ts";
import { taskBudget } from "../../workspace/budgets.ts";
import type { ServerHandlers } from "../connection.ts";

export const SPENDING_HANDLERS = {
  async cost({ task }, connection) {
    const { journal } = connection.engine;
    if (task !== undefined) {
      const job = await connection.job(task);
      return { task: job.task.alias, on: modelView(job.task), ...costOf(journal, [job.task]) };
    }
    const project = knownProject(journal, await findRoot(connection.caller.cwd));
    const tasks = Object.values(journal.state.tasks).filter(
      (each) => each.project === project?.id && isRoot(each),
    );
    return { task: null, ...costOf(journal, tasks) };
  },

  async "task.turns"({ task: name }, connection) {
    const { task } = await connection.job(name);
    const { journal } = connection.engine;
    return [task, ...childrenOf(journal.state, task)]
      .flatMap(({ id }) => [
        // A hosted agent's replies have no counts, and its requests have them.
        ...journal
          .eventsOfType(id, "model.replied")
          .filter(({ inherited, session }) => !inherited && !journal.state.sessions[session]?.program),
        ...journal.eventsOfType(id, "gateway.finished"),
      ])
      .sort((a, b) => a.seq - b.seq)
      .flatMap(({ usage }) => usage ?? [])
      .map(({ usd, input, cacheRead, cacheWrite }) => ({ usd, prompt: input + cacheRead + cacheWrite }));
  },

  "task.context": async ({ task }, connection) => (await connection.job(task)).agent.contextReport(),

  async "budget.task"({ task, change }, connection) {
    const job = await connection.job(task);
    refuseBudget(job.root.binding, change);
    if (Object.keys(change).length > 0)
      job.journal.append({ type: "task.budgeted", task: job.root.id, change, by: connection.caller.actor });
    return taskBudget(job.root);
  },

  async "budget.day"({ change }, { engine, caller }) {
    const { folders, journal, clock } = engine;
    for (const [unit, limit] of Object.entries(change))
      writeConfigKey(folders.config, ["budget", "day", unit], limit ?? undefined);
    const day = readConfig(folders.config).values.budget?.day ?? {};
    // Unfinished tasks must not continue under the old limit.
    const open =
      Object.keys(change).length > 0
        ? Object.values(journal.state.tasks).filter(({ state }) => !isFinished(state))
        : [];
    for (const job of open.map(({ id }) => engine.scheduler.jobOf(id))) {
      // The task's repository may set a lower limit. If that cannot be read, the lower of the old and new limits applies.
      const settings = await settingsAt(engine, job.project.root, caller.env).catch(() => null);
      const { id: task, binding } = job.task;
      const budgets = {
        ...binding.budgets,
        day: settings?.budgets.day ?? tightest(day, binding.budgets.day),
      };
      journal.append({ type: "task.bound", task, binding: { ...binding, budgets } });
    }
    return { task: null, budget: day, spent: spentToday(journal.state.spending, clock.now()) };
  },
} satisfies Partial<ServerHandlers>;
