import type { CommandName } from "../../../../protocol/commands.ts";
import { UsageError } from "../../../../protocol/failure.ts";
import { rootOf } from "../../../../protocol/plan.ts";
import { Mutex } from "../../../base/locks.ts";
import { findRoot } from "../../../services/git/checkout.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import { chooseModels } from "../../../services/model/choice.ts";
import { knownProject, settingsAt } from "../../../services/settings.ts";
import type { CommandContext, Handlers } from "../../../tasks/handlers.ts";
import type { Caller } from "../../../tasks/job.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import type { Lineage } from "../lineage.ts";
import { decide, planTrial, ratingView, type ReviewServices } from "./proposals.ts";
import { estimate, rate, type Reviewer, type Subject } from "./rate.ts";

// Commands about finished sessions: their summaries, their ratings, and the changes that those propose.

const SESSIONS_SHOWN = 20;
const SESSIONS_RATED = 10;

export function reviewHandlers(
  services: ReviewServices,
  lineage: Lineage,
): Pick<Handlers, Extract<CommandName, "lineage.journal" | `review.${string}`>> {
  const { journal } = services;
  // Two proposals may change the same file.
  const decisions = new Mutex();

  async function reviewerFor({ env }: Caller, scope: Scope, model?: string): Promise<Reviewer> {
    const { model: settings } = await settingsAt(services, scope.git.folder, env);
    const { provider, name } = chooseModels(settings.files, { model }).coder;
    return { services, scope, settings, provider, model: name };
  }

  return {
    "lineage.journal": lineage.handler(async ({ task: name }, scope, context) =>
      (await finishedSessions(journal, context, scope, name))
        .slice(name ? 0 : -SESSIONS_SHOWN)
        .map(({ session, task }) => ({
          ...{ task: task.alias, title: task.title, session: session.id, at: session.ended_at ?? "" },
          ...{ tried: session.tried ?? "", failed: session.failed ?? "", learnt: session.learnt ?? "" },
        })),
    ),

    "review.estimate": lineage.handler(async ({ task, limit = SESSIONS_RATED, model }, scope, context) => {
      const isDue = ({ session }: Subject): boolean =>
        task !== undefined || scope.records.local.where("ratings", "session = ?", session.id).length === 0;
      const subjects = (await finishedSessions(journal, context, scope, task)).filter(isDue).slice(-limit);
      return estimate(await reviewerFor(context.caller, scope, model), subjects);
    }),

    "review.rate": lineage.handler(async ({ session, model }, scope, context) => {
      const { caller, gone } = context;
      const subjects = await finishedSessions(journal, context, scope);
      const subject = subjects.find((one) => one.session.id === session);
      if (!subject) throw new UsageError(`This project has no finished session ${session}.`);
      return rate(await reviewerFor(caller, scope, model), subject, caller.env, gone);
    }),

    "review.list": lineage.handler(async (_params, scope, context) =>
      (await finishedSessions(journal, context, scope))
        .flatMap(({ session }) => scope.records.local.where("ratings", "session = ? ORDER BY at", session.id))
        .map(ratingView),
    ),

    "review.trial": async ({ rating }, { caller }) =>
      planTrial(await lineage.current(), rating, await findRoot(caller.cwd).catch(() => null)),

    "review.decide": (decision) =>
      decisions.run(async () => decide(services, await lineage.current(), decision)),
  };
}

/** The finished sessions of the caller's project, or of one task and its subtasks, the oldest first. */
async function finishedSessions(
  journal: Journal,
  context: CommandContext,
  scope: Scope,
  name?: string,
): Promise<Subject[]> {
  const { local } = scope.records;
  const project = knownProject(journal, scope.git.folder)?.id;
  const named = name === undefined ? null : (await context.job(name)).task;
  if (named && named.project !== project)
    throw new UsageError(
      `${named.alias} belongs to ${journal.state.projects[named.project]?.root}. Run this there.`,
    );
  const tasks = Object.values(journal.state.tasks).filter((task) =>
    named ? [task.id, rootOf(journal.state, task).id].includes(named.id) : task.project === project,
  );
  const subjects = local
    .where(
      "sessions",
      "task IN (SELECT value FROM json_each(?)) AND ended_at IS NOT NULL AND turns > 0 ORDER BY ended_at",
      JSON.stringify(tasks.map(({ id }) => id)),
    )
    .map((session) => ({ session, task: local.get("tasks", session.task) }));
  return subjects.filter((subject): subject is Subject => subject.task !== undefined);
}
