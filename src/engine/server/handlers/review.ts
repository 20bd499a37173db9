import { Failure } from "../../../protocol/failure.ts";
import { Mutex } from "../../base/locks.ts";
import { decide, ratingView } from "../../features/lineage/review/decide.ts";
import { estimate, rate, type Reviewer, type Subject } from "../../features/lineage/review/rate.ts";
import type { Scope } from "../../features/lineage/scope.ts";
import { knownProject, settingsAt } from "../../services/settings.ts";
import { keyedEnvironment } from "../../tasks/binding.ts";
import type { Connection, Handlers } from "../connection.ts";
import { inScope } from "./lineage.ts";

/** Two proposals may change the same file. */
const decisions = new Mutex();

const SESSIONS_SHOWN = 20;
const SESSIONS_RATED = 10;

/** The finished sessions of the caller's project, or of one task and its subtasks, the oldest first. */
async function finishedSessions(connection: Connection, scope: Scope, name?: string): Promise<Subject[]> {
  const { journal } = connection.engine;
  const { local } = scope.records;
  const project = knownProject(journal, scope.git.folder)?.id;
  const named = name === undefined ? null : (await connection.job(name)).task;
  if (named && named.project !== project)
    throw new Failure(
      "usage",
      `${named.alias} belongs to ${journal.state.projects[named.project]?.root}. Run this there.`,
    );
  const tasks = Object.values(journal.state.tasks).filter((task) =>
    named ? task.id === named.id || task.parent === named.id : task.project === project,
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

async function reviewerFor({ engine, caller }: Connection, scope: Scope, model?: string): Promise<Reviewer> {
  const { model: settings } = await settingsAt(engine, scope.git.folder, caller.env);
  return { engine, scope, settings, model: model ?? settings.roles.coder.name };
}

/** Looking back on finished sessions: what they learnt, their ratings and the proposals from those. */
export const REVIEW_HANDLERS = {
  "lineage.journal": ({ task: name }, connection) =>
    inScope(connection, async (scope) =>
      (await finishedSessions(connection, scope, name))
        .slice(name ? 0 : -SESSIONS_SHOWN)
        .map(({ session, task }) => ({
          ...{ task: task.alias, title: task.title, session: session.id, at: session.ended_at ?? "" },
          ...{ tried: session.tried ?? "", failed: session.failed ?? "", learnt: session.learnt ?? "" },
        })),
    ),

  "review.estimate": ({ task, limit = SESSIONS_RATED, model }, connection) =>
    inScope(connection, async (scope) => {
      const isDue = ({ session }: Subject): boolean =>
        task !== undefined || scope.records.local.where("ratings", "session = ?", session.id).length === 0;
      const subjects = (await finishedSessions(connection, scope, task)).filter(isDue).slice(-limit);
      return estimate(await reviewerFor(connection, scope, model), subjects);
    }),

  "review.rate": ({ session, model }, connection) =>
    inScope(connection, async (scope) => {
      const { engine, caller, gone } = connection;
      const subject = (await finishedSessions(connection, scope)).find((one) => one.session.id === session);
      if (!subject) throw new Failure("usage", `This project has no finished session ${session}.`);
      const env = await keyedEnvironment(
        engine,
        caller,
        await settingsAt(engine, scope.git.folder, caller.env),
      );
      return rate(await reviewerFor(connection, scope, model), subject, env, gone);
    }),

  "review.list": (_params, connection) =>
    inScope(connection, async (scope) =>
      (await finishedSessions(connection, scope))
        .flatMap(({ session }) => scope.records.local.where("ratings", "session = ? ORDER BY at", session.id))
        .map(ratingView),
    ),

  "review.decide": ({ rating, accept }, { engine }) =>
    decisions.run(async () => decide(engine, await engine.lineage.current(), rating, accept)),
} satisfies Partial<Handlers>;
