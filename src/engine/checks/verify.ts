import { headline, plural } from "../../protocol/text.ts";
import { question } from "../policy/approvals.ts";
import type { Job } from "../tasks/job.ts";
import type { Verdict } from "../workspaces/project-command.ts";
import { runChecks } from "./clean-checkout.ts";
import { withOriginalScripts } from "./entry-scripts.ts";
import { newFailures } from "./new-failures.ts";
import { recordedCheck, type Ruling } from "./recorded.ts";

const HAND_BACK =
  "on a clean checkout of your work, which has no ignored files and nothing from your shell. Find the cause and mend it.";

/** The job's own check first, then those that have passed on the task's branch before. */
export function checksOf({ task, root }: Job): string[] {
  const { plan } = root;
  const own =
    task.parent === null ? task.check : plan?.entries.find((entry) => entry.task === task.id)?.check;
  const earlier = plan?.entries.flatMap(({ merged, check }) => (merged ? [check] : [])) ?? [];
  return [...new Set([own, ...earlier, plan?.keepsCheck ? root.check : null])].filter(
    (command) => typeof command === "string",
  );
}

/** Decides whether `commit`, made on top of `from`, is done. A failure goes to the agent, and a doubt to the person. */
export async function verify(
  job: Job,
  from: string,
  commit: string,
  signal: AbortSignal,
): Promise<Ruling["outcome"]> {
  const commands = checksOf(job);
  const more = commands.length > 1 ? `, and ${plural(commands.length - 1, "earlier check")}` : "";
  const { outcome } = await recordedCheck(job, `${commands[0] ?? ""}${more}`, commit, async () => {
    const verdict = await runChecks(job, commit, commands, signal);
    // The person may have set another check while this one ran.
    if (verdict.outcome === "interrupted" || checksOf(job)[0] !== commands[0])
      return { ...verdict, outcome: "interrupted" };
    return verdict.outcome === "passed"
      ? doubtPass(job, from, commit, verdict, signal)
      : explainFailure(job, verdict, signal);
  });
  return outcome;
}

/** Only a person can weaken a check, so work must also pass with the check's scripts as they were. */
async function doubtPass(
  job: Job,
  from: string,
  commit: string,
  passed: Verdict,
  signal: AbortSignal,
): Promise<Ruling> {
  const commands = checksOf(job);
  const restored = job.execution.waiver === "script" ? null : await restoreScripts(job, from, commit);
  const original = restored && (await runChecks(job, restored.commit, commands, signal));
  if (!restored || !original || original.outcome === "passed")
    return { ...passed, events: await flakyFindings(job, commit) };
  if (original.outcome === "interrupted") return original;

  const files = restored.files.join(", ");
  const problem = `The work passes only because it changes the check's own script (${files}).`;
  const report = `${problem} With the script as it was:\n\n${original.report}`;
  if (job.policy.mode === "auto")
    return handBack(job, original, `Only the developer may change the check. ${report}`);
  const detail = await job.store.run([
    "--literal-pathspecs",
    "diff-tree",
    "--patch",
    restored.commit,
    commit,
  ]);
  const reason = `${problem} Allowing it accepts the change; denying it sends the agent back to work.`;
  return {
    ...original,
    report,
    outcome: "disputed",
    events: () => [question(job, { kind: "check", waives: "script", subject: files, detail, reason })],
  };
}

/** Each script goes back to its oldest trusted form, so that a change which slipped in with earlier work is undone too. */
async function restoreScripts(
  job: Job,
  from: string,
  commit: string,
): Promise<{ commit: string; files: string[] } | null> {
  const { store, root } = job;
  const commands = checksOf(job);
  const own = commands.filter((command) => command === root.check);
  const sources = [
    [commands, from],
    [commands, root.scriptsFrom ?? root.plan?.start],
    [own, root.scriptsFrom ?? root.base.commit],
  ] as const;
  const files = new Set<string>();
  for (const [checks, source] of sources) {
    const restored = source ? await withOriginalScripts(store, [...checks], source, commit) : null;
    commit = restored?.commit ?? commit;
    for (const file of restored?.files ?? []) files.add(file);
  }
  return files.size > 0 ? { commit, files: [...files] } : null;
}

/** The project's default check may have failed before the agent touched anything. */
async function explainFailure(job: Job, failed: Verdict, signal: AbortSignal): Promise<Ruling> {
  const { task, root } = job;
  const owner = root.plan?.entries.find(({ merged, check }) => merged && check === failed.command);
  const lead = owner
    ? `Your work breaks the check of the finished subtask ${owner.id}, which fails`
    : "The check failed";
  const message = `${lead} ${HAND_BACK}\n\n${failed.report}`;
  if (!task.checkIsDefault || owner || root.plan?.keepsCheck) return handBack(job, failed, message);

  const before = await runChecks(job, task.base.commit, [failed.command], signal);
  if (before.outcome !== "failed")
    return before.outcome === "passed" ? handBack(job, failed, message) : before;
  const finding = `\`${headline(failed.command, 80)}\` already fails on the commit that the task started from.`;
  const fresh = newFailures(before.report, failed.report);
  if (fresh.length > 0) {
    const ruling = handBack(
      job,
      failed,
      `${message}\n\nSome of this failed before you began. Mend only what is new:\n${fresh.join("\n")}`,
    );
    return { ...ruling, events: () => [job.finding(finding), ...(ruling.events?.() ?? [])] };
  }
  if (job.execution.waiver === "baseline") return { ...failed, outcome: "excused" };
  const reason = `${finding} The work adds no failure that pitwall can see. Allowing it ends the task as not verified; denying it sends the agent after these failures.`;
  const asked = {
    kind: "check",
    waives: "baseline",
    subject: failed.command,
    detail: failed.report.split("\n").slice(-30).join("\n"),
    reason,
  } as const;
  return { ...failed, outcome: "disputed", events: () => [job.finding(finding), question(job, asked)] };
}

function handBack(job: Job, verdict: Verdict, message: string): Ruling {
  return { ...verdict, outcome: "failed", events: () => [job.notice(message)] };
}

async function flakyFindings(job: Job, commit: string): Promise<Ruling["events"]> {
  const tree = await job.store.run(["rev-parse", `${commit}^{tree}`]);
  const commands = checksOf(job);
  const flaky = job.engine.journal
    .eventsOfType(job.task.id, "check.finished")
    .filter((event) => event.outcome === "failed" && event.tree === tree && commands.includes(event.command));
  return () =>
    flaky.map(({ command }) =>
      job.finding(`\`${headline(command, 80)}\` is flaky: it failed, and then passed on the same files.`),
    );
}
