import { sortChanges } from "../checks/changes.ts";
import { DEPENDENCY_LIST } from "../checks/roles.ts";
import { checksOf, verify } from "../checks/verify.ts";
import { deliver } from "../delivery.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

const BRIEFING =
  "Nobody is there to answer, so decide for yourself. There is no network: work with what the set-up has installed.";

/** With the lists of dependencies and the tools' settings, these say what a set-up fetches. */
const BUILD_FILE =
  /(^|\/)((Cargo|pyproject)\.toml|setup\.(py|cfg)|Pipfile|Gemfile|[^/]+\.gradle(\.kts)?|CMakeLists\.txt)$/;

const isEvals = ({ task: { alias } }: Job): string =>
  `${alias} is part of an eval, which only \`pitwall eval\` drives. \`pitwall log ${alias}\` and \`pitwall diff ${alias}\` show it.`;

/** One agent's try at an eval case. It works like a hands-off task, but its result stays in the store, to be graded. */
export const CASE: TaskKind = {
  ...HANDS_OFF,
  unattended: true,
  whileWaiting: "yield",
  fixedEnvironment: "The set-up and the check are fixed. Say in your answer what is wrong with them.",
  briefing: () => Promise.resolve([BRIEFING]),
  onFinish: (job, signal) => deliver(job, signal, checkOnly),

  // Nothing is spent where the result could not count.
  ownStep: (job) => (lacksSetup(job) ? Promise.resolve(job.stop("failed", "The set-up fails.")) : undefined),

  refusals: {
    act: isEvals,
    attach: isEvals,
    edit: isEvals,
    finish: isEvals,
    land: isEvals,
    message: isEvals,
    rewind: isEvals,
    switch: isEvals,
    sync: isEvals,
  },
};

/** The set-up failed before the agent began. A case without a check can do without it. */
export function lacksSetup({ task, session, journal }: Job): boolean {
  if (session || task.check === null) return false;
  return journal.eventsOfType(task.id, "setup.finished").at(-1)?.outcome === "failed";
}

async function checkOnly(job: Job, commit: string, signal: AbortSignal): Promise<void> {
  const { base } = job.task;
  const needsCheck = !job.execution.candidate?.verdict && commit !== base.commit && checksOf(job).length > 0;
  if (needsCheck && !(await steersSetup(job, commit))) await verify(job, base.commit, commit, signal);
  else job.stop("done", null);
}

/**
 * A check's set-up has a network. Such work could have it fetch the project's later release, and read that in the output
 * that is handed back. So it goes to be graded without a check.
 */
async function steersSetup({ store, setup, task: { base, check } }: Job, commit: string): Promise<boolean> {
  if (setup === null) return false;
  // It runs the tests, and with them the work.
  if (check !== null && setup.includes(check)) return true;
  const files = await store.changedFiles(base.commit, commit);
  if (files.some((file) => DEPENDENCY_LIST.test(file) || BUILD_FILE.test(file))) return true;
  return (await sortChanges(store, [setup], base.commit, commit)).steering.length > 0;
}
