import path from "node:path";
import type { NewEvent } from "../../protocol/events.ts";
import { commandLines } from "../../protocol/present/environment.ts";
import type { Approval } from "../../protocol/state.ts";
import type { Actor, ApprovalRequest, ProjectCommands } from "../../protocol/values.ts";
import { readConfig } from "../base/config/file.ts";
import { CONFIG_FILE } from "../base/folders.ts";
import type { Authorization, EnvironmentProposal } from "../runtimes/runtime.ts";
import { shownPatch } from "../services/git/patch.ts";
import { judgeCommand } from "../services/policy/judge.ts";
import { configuredCommands, settingsAt } from "../services/settings.ts";
import { question, waitingReason, withdrawals } from "../workspace/approvals.ts";
import { failuresOf, obtainBaseline } from "./checks/baseline.ts";
import { revert, sortChanges } from "./checks/changes.ts";
import type { TestRun } from "./checks/run.ts";
import { CheckScripts } from "./checks/scripts.ts";
import { recordedSurvey } from "./checks/verify.ts";
import { hasPassed } from "./delivery.ts";
import type { Job } from "./job.ts";

// From an agent's proposal of a set-up or a check, through its trial, to the person's acceptance.
// What is accepted is journalled with the config value that it replaces. So it outranks a broken config without
// touching the checkout, and yields as soon as the person edits that key.

const MAX_PATCH_LENGTH = 50_000;
const TOO_MUCH_WORK =
  "These commands need your changes, which are too many for the developer to read in an approval, so nothing was changed. Propose commands that work on the starting commit: put what your script does into the command itself.";
const FAILURES_SHOWN = 12;
/** With no test passed, these mean that the tests did not even start. */
const CANNOT_START =
  /^\[(exit code 12[67]|timed out, and was stopped)\]$|errors? during collection|no tests ran|No module named|ImportError|Cannot find (module|package)/m;

/** What a set-up puts there, and no commit has. */
const INSTALLED = /(^|\/)(\.?venv|node_modules)\//;

interface Trial {
  run: TestRun;
  /** Set when the commands need the agent's files: the commit with those. */
  work?: string;
}

interface NeededWork {
  commit: string;
  patch: string;
  isWhole: boolean;
}

/** Tries the commands on a clean checkout. Those that work go before the person, in every approval mode. */
export async function proposeEnvironment(
  job: Job,
  { commands: proposed, reason, call }: EnvironmentProposal & { call: string },
  signal: AbortSignal,
): Promise<Authorization> {
  const commands = {
    setup: proposed.setup === job.setup ? undefined : proposed.setup,
    check: proposed.check === job.task.check ? undefined : proposed.check,
  };
  const refusal = job.kind.fixedEnvironment ?? (await problemOf(job, proposed, commands));
  if (refusal) return { decision: "deny", reason: refusal };

  const trial = (await mayTryUnasked(job, commands)) ? await tryOut(job, commands, signal) : null;
  signal.throwIfAborted();
  // It waits for a host, and is tried again after the answer.
  if (trial?.run.outcome === "interrupted") return { decision: "ask" };
  const failure = trial && failureOf(job, commands, trial.run);
  if (failure) return { decision: "deny", reason: failure };

  const needed = trial?.work === undefined ? undefined : await workToAccept(job, commands, trial.work);
  if (needed?.isWhole === false) return { decision: "deny", reason: TOO_MUCH_WORK };

  const asked = question(job, { call, ...(await presentation(job, commands, reason, trial, needed)) });
  job.waitFor("approval", waitingReason(asked.approval), asked);
  return { decision: "ask" };
}

async function problemOf(
  job: Job,
  proposed: ProjectCommands,
  { setup, check }: ProjectCommands,
): Promise<string | null> {
  if ((proposed.setup ?? proposed.check) === undefined) return "Give a set-up, a check or both.";
  if ((setup ?? check) === undefined) return "The task has those commands already, so nothing was changed.";
  for (const command of [setup, check].filter((given) => given !== undefined)) {
    if (job.secrets.markerIn(command) || job.secrets.mask(command) !== command)
      return "A set-up or a check must hold no secret. Read the value from where it is.";
    // The engine runs these unasked, so they are held to what `auto` mode would let through.
    const verdict = await judgeCommand(command, { ...job.policy, mode: "auto" });
    if (verdict.decision === "deny") return `That cannot be the set-up or the check: ${verdict.reason}`;
  }
  return null;
}

/** Not without a sandbox, and not where the agent would have to ask before it ran them itself. */
async function mayTryUnasked({ task, policy }: Job, { setup, check }: ProjectCommands): Promise<boolean> {
  const given = [setup, check].filter((command) => command !== undefined);
  const verdicts = await Promise.all(given.map((command) => judgeCommand(command, policy)));
  return task.binding.sandbox.backend !== "none" && verdicts.every(({ decision }) => decision === "allow");
}

/** On the starting commit, and if the commands get nowhere there, on the agent's files. */
async function tryOut(job: Job, proposed: ProjectCommands, signal: AbortSignal): Promise<Trial> {
  const { setup = job.setup, check = job.task.check } = proposed;
  const commands = check === null ? [] : [check];
  const { commit } = job.task.base;
  const canary = proposed.check !== undefined;
  const runOn = (files: string): Promise<TestRun> =>
    recordedSurvey(job, "the proposed environment", files, () =>
      obtainBaseline(job, { commit: files, commands, setup, canary }, signal),
    );
  const run = await runOn(commit);
  // An initializer's files are thrown away, and a check that stays as it is may well fail until the work is done.
  if (!getsNowhere(run) || job.role !== "coder" || !(run.failedSetup || canary)) return { run };

  const work = await job.workspace.checkpoint();
  if ((await job.store.changedFiles(commit, work)).length === 0) return { run };
  const again = await runOn(work);
  const getsFurther = run.failedSetup ? !again.failedSetup : again.outcome !== "failed";
  return getsFurther ? { run: again, work } : { run };
}

function getsNowhere({ outcome, counts, failures }: TestRun): boolean {
  return outcome === "failed" && counts.passed + counts.failed + failures.tests.length === 0;
}

/** Whether the commands may need files that the start lacks. Any task's agent could then write those to its liking. */
async function needsNewFiles(job: Job, commands: ProjectCommands, trial: Trial | null): Promise<boolean> {
  if (trial) return trial.work !== undefined || (commands.check !== undefined && getsNowhere(trial.run));
  const given = [commands.setup ?? "", commands.check ?? ""];
  const { missing, missingPackageScripts } = await CheckScripts.of(job.store, job.task.base.commit, given);
  return missingPackageScripts.size > 0 || [...missing].some((file) => !INSTALLED.test(file));
}

/** What the person reads here is what the check is held to from now on, but for changes to existing tests. */
async function workToAccept(job: Job, commands: ProjectCommands, work: string): Promise<NeededWork> {
  const { task, store } = job;
  const named = [commands.check ?? task.check ?? "", commands.setup ?? job.setup ?? ""];
  const { tests } = await sortChanges(store, named, task.base.commit, work);
  const commit = await revert(store, work, tests);
  await store.keep(task.id, "results", commit);
  const { patch, omitted } = await shownPatch(store, task.base.commit, commit);
  return { commit, patch: patch.trimEnd(), isWhole: !omitted && patch.length <= MAX_PATCH_LENGTH };
}

/** Why the person is not troubled with it, for the agent. A check may fail for good reasons, so the agent can insist. */
function failureOf({ reminded }: Job, commands: ProjectCommands, run: TestRun): string | null {
  if (run.failedSetup)
    return `The set-up fails on a clean checkout, so the developer was not asked. Nothing was changed.\n\n${run.report}`;
  const proposal = JSON.stringify(commands);
  const cannotStart = run.outcome === "failed" && run.counts.passed === 0 && CANNOT_START.test(run.report);
  if (!cannotStart || reminded.has(proposal)) return null;
  reminded.add(proposal);
  return `The check cannot start on a clean checkout, so the developer was not asked. Nothing was changed. If that is as it should be until the work is done, propose the same again.\n\n${run.report}`;
}

async function presentation(
  job: Job,
  commands: ProjectCommands,
  why: string,
  trial: Trial | null,
  needed: NeededWork | undefined,
): Promise<Pick<ApprovalRequest, "kind" | "subject" | "detail" | "reason" | "environment">> {
  const { task, secrets, project } = job;
  // What suits a stranger's code, one package or files that have not landed would not do for the other tasks.
  const isOwn =
    task.withoutSecrets === true ||
    task.setup !== undefined ||
    Boolean(commands.check && task.package?.check) ||
    (await needsNewFiles(job, commands, trial));
  const { check: projectCheck } = await settingsAt(job, project.root, job.environment);
  const replacesAnother = commands.check !== undefined && !isOwn && projectCheck !== task.check;
  const shown = [
    ...(trial
      ? trialLines(trial, commands.check ?? task.check)
      : ["It has not been tried, as this task runs no such command unasked."]),
    ...(commands.setup === undefined ? [] : [`Set-up until now: ${job.setup ?? "none"}`]),
    ...(commands.check === undefined ? [] : [`Check until now: ${task.check ?? "none"}`]),
    ...(replacesAnother ? [`The project's check until now: ${projectCheck ?? "none"}`] : []),
    ...(needed ? [needed.patch] : []),
  ];
  const scope = isOwn ? "this task alone" : `every task in ${project.name}`;
  return {
    kind: "environment",
    subject: commandLines(commands).join("\n"),
    detail: secrets.mask(shown.join("\n")),
    reason: secrets.mask(`Allowing it holds for ${scope}. The agent's reason: ${why}`),
    environment: { commands, forProject: !isOwn, scriptsFrom: needed?.commit },
  };
}

function trialLines({ run, work }: Trial, check: string | null): string[] {
  const where = work ? "with the work below, which it needs" : "of the starting commit";
  const { passed, failed, skipped } = run.counts;
  const counts = passed + failed > 0 ? ` (${passed} passed, ${failed} failed, ${skipped} skipped)` : "";
  const outcome =
    check === null ? "the set-up passes" : `the check ${run.outcome === "passed" ? "passes" : "fails"}`;
  const isBlind = run.outcome === "passed" && run.noticesCanary !== true && run.read?.length === 0;
  return [
    `On a clean checkout ${where}, ${outcome}${counts}.`,
    ...(run.outcome === "failed" ? failuresOf(run, FAILURES_SHOWN).map((line) => `  ${line}`) : []),
    ...(isBlind ? ["WARNING: it opens none of the project's test files."] : []),
    ...(run.outcome === "passed" && run.noticesCanary === false
      ? ["WARNING: it passes even when a test fails."]
      : []),
  ];
}

/** What follows when the person allows a proposal, and the project's other tasks that this sets going again. */
export function acceptEnvironment(
  job: Job,
  { commands, forProject, scriptsFrom }: NonNullable<Approval["environment"]>,
  by: Actor,
): { events: NewEvent[]; woken: Job[] } {
  const { id: task, project } = job.task;
  const events: NewEvent[] = [
    { type: "environment.changed", task, commands, own: !forProject, setsUp: commands.setup !== undefined },
    ...(scriptsFrom ? [{ type: "scripts.accepted", task, commit: scriptsFrom } as const] : []),
  ];
  const woken: Job[] = [];
  if (!forProject) return { events, woken };

  const [personal, own] = [job.folders.config, path.join(job.project.root, CONFIG_FILE)];
  const replaces = configuredCommands(readConfig(personal).values, readConfig(own).values);
  events.push({ type: "project.environment_accepted", project, commands, replaces, by });
  for (const { id, archived, state, ...row } of Object.values(job.journal.state.tasks)) {
    if (id === task || row.project !== project || archived) continue;
    const other = job.scheduler.jobOf(id);
    const taken = {
      setup: row.setup === undefined ? commands.setup : undefined,
      check: row.checkIsDefault ? commands.check : undefined,
    };
    // Work that has passed its check keeps that, and work that is excused from it is on its way to the branch.
    const isJudged = state === "done" ? hasPassed(other) : Boolean(other.execution.candidate?.verdict);
    if (other.kind.fixedEnvironment || isJudged || !(taken.setup ?? taken.check)) continue;
    events.push({ type: "environment.changed", task: id, commands: taken, own: false, setsUp: false });
    const news = `The developer has changed the project's environment.\n${commandLines(taken).join("\n")}${taken.setup ? "\nThat has not run in your workspace." : ""}`;
    if (other.session) events.push(other.session.final ? other.deferredMessage(news) : other.message(news));
    // The person is not asked a second time about the environment that is now gone.
    const outdated = other.approvals.filter(
      ({ kind, waives }) => kind === "environment" || waives === "baseline",
    );
    events.push(...withdrawals(other, outdated));
    if (row.waitsFor === "approval" && outdated.length === other.approvals.length) {
      events.push(other.moved("queued", null, by));
      woken.push(other);
    }
  }
  return { events, woken };
}
