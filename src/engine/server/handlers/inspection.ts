import { childrenOf } from "../../../protocol/plan.ts";
import type { CheckRun } from "../../../protocol/views.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { readable } from "../../services/model/messages.ts";
import { acceptTests } from "../../tasks/delivery.ts";
import { lookAtBranches } from "../../tasks/incoming/edits.ts";
import type { Handlers } from "../connection.ts";
import { steer } from "./on-task.ts";

const MAX_SCROLLBACK_ROWS = 5000;
const MAX_FILES = 100_000;

/** What a channel asks for when the person looks closely at one task. */
export const INSPECTION_HANDLERS = {
  async "task.terminal"({ task, cols }, connection) {
    const { ids } = await connection.job(task);
    return connection.engine.live.frame(ids.task, { cols, rows: MAX_SCROLLBACK_ROWS }).screen;
  },

  async "task.checks"({ task: name }, connection) {
    const { task } = await connection.job(name);
    const { journal } = connection.engine;
    return [task, ...childrenOf(journal.state, task)].flatMap(({ id, alias }): CheckRun[] => {
      const last = journal.eventsOfType(id, "check.finished").findLast((run) => run.outcome !== "surveyed");
      if (!last) return [];
      const { command, outcome, body } = last;
      return [{ task: alias, command, outcome, output: readable(journal.blobs, body) }];
    });
  },

  "task.accept": ({ task, commit }, connection) =>
    steer(connection, task, async (job) => {
      await lookAtBranches(connection.engine, [job.task]);
      connection.engine.journal.append(acceptTests(job, connection.caller.actor, commit));
      return [];
    }),

  async "task.turns"({ task: name }, connection) {
    const { task } = await connection.job(name);
    const { journal } = connection.engine;
    return [task, ...childrenOf(journal.state, task)]
      .flatMap(({ id }) => journal.eventsOfType(id, "model.replied"))
      .sort((a, b) => a.seq - b.seq)
      .map(({ usage: { usd, input, cacheRead, cacheWrite } }) => ({
        usd,
        prompt: input + cacheRead + cacheWrite,
      }));
  },

  async "project.files"({ task }, connection) {
    const job = task === undefined ? null : await connection.job(task);
    const files = job
      ? job.store.list([
          "ls-tree",
          "-r",
          "-z",
          "--name-only",
          job.execution.checkpoint ?? job.task.base.commit,
        ])
      : new Git(await findRoot(connection.caller.cwd)).list(["ls-files", "-z"]);
    return (await files).slice(0, MAX_FILES);
  },
} satisfies Partial<Handlers>;
