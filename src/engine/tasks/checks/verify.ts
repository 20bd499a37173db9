import type { EventOf, NewEvent } from "../../../protocol/events.ts";
import { headline, plural, someOf } from "../../../protocol/text.ts";
import { cutToFit } from "../../base/fit.ts";
import { originOf } from "../../services/git/base.ts";
import { askToWaive } from "../../workspace/approvals.ts";
import { type CommandOutcome, INTERRUPTED } from "../../workspace/shell-commands.ts";
import type { Job } from "../job.ts";
import { confirmedBaseline, recordBaseline } from "./baseline.ts";
import { type Criteria, judge, type Passed, type Steered } from "./judge.ts";
import { failureLines, newFailures } from "./output.ts";
import type { TestRun } from "./run.ts";

const MAX_DETAIL_LENGTH = 50_000;
const FAILURES_KEPT = 12;

const HAND_BACK =
  "on a clean checkout of your work, which has no ignored files and nothing from your shell. Find the cause and mend it.";

/** The job's own check first, then those that have passed on the task's branch before. */
export function checksOf(job: Job): string[] {
  const { plan, check } = job.owner;
  const earlier = plan?.entries.flatMap(({ merged, check }) => (merged ? [check] : [])) ?? [];
  return [...new Set([job.kind.check(job), ...earlier, plan?.keepsCheck ? check : null])].filter(
    (command) => typeof command === "string",
  );
}

/** Decides whether `commit`, made on top of `from`, is done. A failure goes to the agent, and a doubt to the person. */
export async function verify(
  job: Job,
  from: string,
  commit: string,
  signal: AbortSignal,
): Promise<CheckResult["outcome"]> {
  const criteria = criteriaOf(job, from, commit);
  const { commands } = criteria;
  const { setup } = job;
  const more = commands.length > 1 ? `, and ${plural(commands.length - 1, "earlier check")}` : "";
  const { outcome } = await recordedCheck(job, `${commands[0] ?? ""}${more}`, commit, async () => {
    const judgement = await judge(job, commit, criteria, signal);
    const { run } = judgement;
    // The person may have set another check or set-up while this one ran.
    if (judgement.kind === "interrupted" || checksOf(job)[0] !== commands[0] || job.setup !== setup)
      return { ...run, outcome: "interrupted" };
    if (judgement.kind === "steered") return dispute(job, commit, judgement);
    return judgement.kind === "passed"
      ? pass(job, commit, judgement)
      : explainFailure(job, judgement.run, signal);
  });
  return outcome;
}

/** Each script goes back to its oldest trusted form, so that a change which slipped in with earlier work is undone too. */
function criteriaOf(job: Job, from: string, commit: string): Criteria {
  const { owner, execution } = job;
  const { scriptsFrom: accepted, plan, base } = owner;
  const commands = checksOf(job);
  const own = commands.filter((command) => command === owner.check);
  const origin = accepted ?? base.commit;
  const isOwnBranch = job.kind.destination !== "parent";
  const isWaived = execution.waiver === "script";
  // A subtask's check was not there before the plan, and neither were its tests.
  const start = isWaived || (isOwnBranch && own.length > 0) ? origin : from;
  const sources = [
    { commit: from, commands },
    ...(plan?.start ? [{ commit: accepted ?? plan.start, commands }] : []),
    ...(own.length > 0 || isWaived ? [{ commit: origin, commands: isWaived ? commands : own }] : []),
  ];
  return {
    commands,
    // What a plan has built was judged by its subtasks' checks as each was merged.
    guarded: isOwnBranch && commit === from && own.length > 0 ? own : commands,
    start,
    scriptSources: sources.filter((source, at) => source.commit !== sources[at - 1]?.commit),
  };
}

/** Only a person can weaken a check. */
async function dispute(job: Job, commit: string, steered: Steered): Promise<CheckResult> {
  const { run, problem, without, accepts } = steered;
  const lead = run.outcome === "failed" ? `${problem} Without that:` : problem;
  const report = `${lead}\n\n${run.report}`;
  const summary = run.summary && `${lead}\n\n${run.summary}`;
  if (job.policy.mode === "auto")
    return handBack(job, { ...run, report }, `Only the developer may change the check. ${summary ?? report}`);
  const [files, patch] = await Promise.all([
    job.store.changedFiles(without, commit),
    job.store.attempt(["diff-tree", "--patch", without, commit], {
      enough: 4 * MAX_DETAIL_LENGTH,
      config: { "core.quotePath": "false" },
    }),
    job.store.keep(job.root.id, "results", accepts),
  ]);
  const asked = {
    kind: "check",
    waives: "script",
    subject: someOf(files),
    detail: job.secrets.mask(
      cutToFit(patch.stdout.trimEnd(), MAX_DETAIL_LENGTH, "the task's diff has the rest"),
    ),
    reason: `${problem} Allowing it accepts the change; denying it sends the agent back to work.`,
  } as const;
  return {
    ...run,
    report,
    summary,
    outcome: "disputed",
    accepts,
    events: () => askToWaive(job, problem, asked),
  };
}

/** Changed tests are often right, so that work goes on its way too, and only "verified" waits for the person. */
async function pass(job: Job, commit: string, passed: Passed): Promise<CheckResult> {
  const { run, changedTests: files, accepts } = passed;
  const findings = [...passed.findings, ...(await flakyFindings(job, commit))];
  const events = findings.map((finding) => job.finding(finding));
  if (accepts !== commit) await job.store.keep(job.root.id, "results", accepts);
  if (files.length === 0) return { ...run, accepts, events: () => events };
  const failures = failureLines(run.report, FAILURES_KEPT);
  return {
    ...{ outcome: "passed", command: run.command, exitCode: 0, accepts },
    report: `The check passes, but only with the work's changes to existing tests (${someOf(files)}). With the tests as they were:\n\n${run.report}`,
    events: () => [...events, { type: "tests.changed", task: job.owner.id, files, failures }],
  };
}

/** The project's default check may have failed before the agent touched anything. */
async function explainFailure(job: Job, failed: TestRun, signal: AbortSignal): Promise<CheckResult> {
  const { task, root } = job;
  const owner = root.plan?.entries.find(({ merged, check }) => merged && check === failed.command);
  const lead = owner
    ? `Your work breaks the check of the finished subtask ${owner.id}, which fails`
    : "The check failed";
  const message = `${lead} ${HAND_BACK}\n\n${failed.summary ?? failed.report}`;
  if (!task.checkIsDefault || task.check === null || owner || root.plan?.keepsCheck)
    return handBack(job, failed, message);

  const request = { commit: task.base.commit, commands: [task.check], setup: job.setup };
  const before = await confirmedBaseline(job, request, failed.failures, signal);
  if (before.outcome === "interrupted") return before;
  recordBaseline(job, request, before);
  // Where the two stop at different steps, they have nothing to compare.
  if (before.outcome === "passed" || before.failedSetup !== failed.failedSetup)
    return handBack(job, failed, message);
  const finding = `\`${headline(failed.command, 80)}\` already fails on the commit that the task started from.`;
  const fresh = newFailures(before.failures, failed.failures);
  if (fresh.length > 0) {
    const withFresh = `${message}\n\nSome of this failed before you began. Mend only what is new:\n${fresh.join("\n")}`;
    return { ...failed, outcome: "failed", events: () => [job.finding(finding), job.message(withFresh)] };
  }
  if (job.execution.waiver === "baseline") return { ...failed, outcome: "excused" };
  const reason = `${finding} The work adds no failure that pitwall can see. Allowing it ends the task as not verified; denying it sends the agent after these failures, or to repair the environment.`;
  const detail = failed.report.split("\n").slice(-30).join("\n");
  const asked = { kind: "check", waives: "baseline", subject: failed.command, detail, reason } as const;
  return {
    ...failed,
    outcome: "disputed",
    events: () => [job.finding(finding), ...askToWaive(job, finding, asked)],
  };
}

function handBack(job: Job, verdict: CommandOutcome, message: string): CheckResult {
  return { ...verdict, outcome: "failed", events: () => [job.message(message)] };
}

async function flakyFindings(job: Job, commit: string): Promise<string[]> {
  const tree = await job.store.treeOf(commit);
  const commands = checksOf(job);
  return job.journal
    .eventsOfType(job.task.id, "check.finished")
    .filter((event) => event.outcome === "failed" && event.tree === tree && commands.includes(event.command))
    .map(
      ({ command }) => `\`${headline(command, 80)}\` is flaky: it failed, and then passed on the same files.`,
    );
}

export interface CheckResult extends Omit<CommandOutcome, "outcome" | "output"> {
  outcome: EventOf<"check.finished">["outcome"];
  /** The work without those changes to its check that the person is not asked about. */
  accepts?: string;
  summary?: string;
  reusedFrom?: number;
  /** What follows from it, recorded in the same write. */
  events?: () => NewEvent[];
}

/** Puts a check between its intent and its outcome, which is "interrupted" if it throws. */
export async function recordedCheck<Result extends CheckResult>(
  job: Job,
  label: string,
  commit: string,
  check: () => Promise<Result>,
): Promise<Result> {
  const { journal } = job;
  const tree = await job.store.treeOf(commit);
  journal.append({ type: "check.started", ...job.ids, command: label, commit });
  let result: CheckResult = INTERRUPTED;
  try {
    const finished = await check();
    result = finished;
    return finished;
  } finally {
    const { outcome, exitCode, report, accepts, events } = result;
    const reusedFrom = outcome === "passed" || outcome === "surveyed" ? result.reusedFrom : undefined;
    const command = result.command || label;
    const body = journal.blobs.put(report);
    // After any other outcome, the agent has been told already.
    const summary = outcome === "disputed" ? result.summary : undefined;
    journal.append(
      {
        type: "check.finished",
        ...job.ids,
        command,
        tree,
        outcome,
        exitCode,
        body,
        accepts,
        summary,
        reusedFrom,
      },
      ...(events?.() ?? []),
    );
  }
}

/** The same for a run that is no verdict on the work. */
export async function recordedSurvey(
  job: Job,
  label: string,
  commit: string,
  survey: () => Promise<TestRun>,
): Promise<TestRun> {
  const { run } = await recordedCheck(job, label, commit, async () => {
    const run = await survey();
    return { ...run, run, outcome: run.outcome === "interrupted" ? "interrupted" : "surveyed" };
  });
  return run;
}

/** Whether the check has just failed on files that it had failed on before, since the person last sent the task to work. */
export function failedTwiceAlike({ journal, task, execution: { checkFailures } }: Job): boolean {
  if (checkFailures < 2) return false;
  const failed = journal
    .eventsOfType(task.id, "check.finished")
    .filter(({ outcome }) => outcome === "failed");
  const [last, ...earlier] = failed.slice(-checkFailures).reverse();
  // A plan that is sent back changes no file.
  return task.plan?.stage !== "drafting" && earlier.some(({ tree }) => tree === last?.tree);
}

/** A task in a package has that package's check while its work stays inside, and else the project's. */
export async function scopeCheck({ task, store, journal }: Job, commit: string): Promise<void> {
  const { package: own, base, id } = task;
  if (!own?.check || own.projectCheck === null) return;
  const isInside = (await store.changedFiles(originOf(base), commit)).every((file) =>
    file.startsWith(`${own.folder}/`),
  );
  const check = isInside ? own.check : own.projectCheck;
  // The person may have chosen a check meanwhile.
  if (check !== task.check && journal.state.tasks[id]?.package === own)
    journal.append({ type: "check.scoped", task: id, check, to: isInside ? "package" : "project" });
}

/** The commit that the person accepts by saying yes to the task's latest check with that outcome. */
export function acceptedBy({ journal, task }: Job, outcome: "passed" | "disputed"): string | undefined {
  const ended = journal.eventsOfType(task.id, "check.finished").findLast((each) => each.outcome === outcome);
  const begun = journal.eventsOfType(task.id, "check.started").findLast(({ seq }) => seq < (ended?.seq ?? 0));
  return ended?.accepts ?? begun?.commit;
}
