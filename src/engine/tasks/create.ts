import { randomUUID } from "node:crypto";
import { realpathSync } from "node:fs";
import path from "node:path";
import { amountOf, limitsOf, tightest } from "../../protocol/budget.ts";
import type { Params } from "../../protocol/commands.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { modelOf, promptLimit } from "../../protocol/models.ts";
import { actionsOf } from "../../protocol/present/actions.ts";
import { environmentProblem } from "../../protocol/present/environment.ts";
import { type Issue, MAX_ISSUE_LENGTH, type References } from "../../protocol/references.ts";
import { headline, plural } from "../../protocol/text.ts";
import type { Binding, Package } from "../../protocol/values.ts";
import { MIN_CONTEXT_TOKENS } from "../base/config/schema.ts";
import { chooseAgent } from "../services/agents.ts";
import { expandCommand } from "../services/custom-commands.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { detectPackage } from "../services/environment/packages.ts";
import { takeBase } from "../services/git/base.ts";
import { freeBranchName } from "../services/git/branch.ts";
import { BriefCheckout, findRoot, repositoryNotices, uncommittedFiles } from "../services/git/checkout.ts";
import { Store } from "../services/git/store.ts";
import { windowTooSmall } from "../services/model/bind.ts";
import { describeLeaks, findUncommittedLeaks } from "../services/secrets/scan.ts";
import type { Services } from "../services/services.ts";
import { knownProject, settingsAt } from "../services/settings.ts";
import { unpricedModels } from "../workspace/budgets.ts";
import { copyBranches } from "../workspace/references.ts";
import { checkAttachments } from "./attachments.ts";
import { agentsOf, attemptEvents, raceNotices } from "./attempts/start.ts";
import { bind, bindingNotices } from "./binding.ts";
import { hostingNotices } from "./hosting.ts";
import { findSource, holdsStrangersCode } from "./incoming/sources.ts";
import { type Caller, type Job, TITLE_LENGTH } from "./job.ts";
import { KINDS } from "./kinds/table.ts";
import { failingAtStart, registerProject } from "./projects.ts";
import { findNamed, hasRemoteBranches } from "./references.ts";
import type { Scheduler } from "./scheduler.ts";
import { refuseTask, terminalNotices } from "./terminal-binding.ts";

/** Prose, which takes the fewest tokens. */
const MOST_CHARACTERS_PER_TOKEN = 5;

/** Queues a new task and sets it going. Whatever is wrong with the request is found before a task is recorded. */
export async function createTask(
  services: Services,
  scheduler: Scheduler,
  caller: Caller,
  params: Params<"task.start">,
): Promise<{ job: Job; notices: string[] }> {
  const { journal, folders, secrets } = services;
  const { mode = "hands-off" } = params;
  if (params.plan && mode !== "hands-off")
    throw new UsageError("A planned task is always hands-off. Choose the plan or pairing, not both.");
  const { readOnly } = KINDS[mode];
  const { includeUncommitted = readOnly || undefined } = params;
  const root = await findRoot(caller.cwd);
  const repo = new BriefCheckout(root);
  // In a large checkout this is the slowest step, so the others run meanwhile. Their errors come first.
  const surveyed = Promise.all([uncommittedFiles(repo), repositoryNotices(repo)]);
  surveyed.catch(() => undefined);
  const words = await expandCommand(params.goal, folders.config, root, caller.env);
  const settings = await settingsAt(services, root, caller.env);
  const { env } = caller;
  const included = await readIncludedFiles(root);
  // Before the goal is stored, since it may quote one of them.
  await secrets.learnFromFiles(included);
  const attached = await checkAttachments(services, params, caller.actor);
  const approvals = params.approvals ?? null;
  const wishes = { env, settings, readOnly, mode: approvals, model: params.model, provider: params.provider };
  const bindAgent = async (name: string | undefined): Promise<Binding> =>
    bind(services, {
      ...wishes,
      agent: chooseAgent(services, root, { ...params, agent: name }, settings.agentTrust),
    });
  const [first, ...others] = agentsOf(params);
  const [binding, rivals] = await Promise.all([bindAgent(first), Promise.all(others.map(bindAgent))]);
  const bindings = [binding, ...rivals];
  const { check = settings.check } = params;
  const aboutRace = raceNotices(bindings, check, params.firstVerified);
  const least = MIN_CONTEXT_TOKENS + Math.ceil(words.length / MOST_CHARACTERS_PER_TOKEN);
  for (const model of bindings.map((each) => modelOf(each.model, params.plan ? "initializer" : "coder")))
    if (least > (model.contextTokens ?? Infinity))
      throw new UsageError(windowTooSmall(model, `the goal and pitwall's prompt take at least ${least}`));

  if (params.from !== undefined && params.includeUncommitted)
    throw new UsageError(
      `Your uncommitted changes lie on HEAD, so they cannot go along to ${params.from}. Choose one of the two.`,
    );
  const lookup = { state: journal.state, repo, online: { env: caller.env, hooks: scheduler.hooks } };
  const source = params.from === undefined ? undefined : await findSource(lookup, params.from);
  const isUntrusted = source ? source.isUntrusted : await holdsStrangersCode(lookup, "HEAD");
  const named = await findNamed(services, repo, caller, { ...params, goal: words }, source);
  const withoutSecrets = (isUntrusted === true || named.isUntrusted) && !params.withSecrets;
  refuseTask(binding, { kind: params.plan ? "plan" : mode, withoutSecrets, budget: params.budget ?? {} });
  const aboutTerminal = terminalNotices(journal.state, binding);
  const { issues, subject, ...forge } = await scheduler.hooks.fetchIssues(repo, {
    goal: words,
    env: caller.env,
    room: Math.min(MAX_ISSUE_LENGTH, promptLimit(binding.model) / 2),
    mask: (text) => secrets.mask(text),
  });
  // Without a sandbox, a detected check that is not trusted is null.
  const isDetected =
    !readOnly && params.check === undefined && settings.checkIsDetected && settings.check !== null;
  const inPackage = mode === "environment" ? null : packageAt(root, caller.cwd, isDetected);

  const aboutBinding = await bindingNotices(folders.state, binding, settings, caller.env, root);
  const failing = failingAtStart(journal, root, settings);
  // That there is no check is said once, and not at all where a config says so.
  const isNews = failing !== null || (settings.checkIsDetected && knownProject(journal, root) === undefined);
  const problem = isNews ? environmentProblem({ check: settings.check, failing }) : null;
  const id = randomUUID();
  const project = registerProject(journal, root);
  const include = !source && includeUncommitted === true && (await surveyed)[0].length > 0;
  const store = new Store(folders.state, project);
  const base = await store.importing(() => takeBase(repo, store, id, include, source));
  // A question lands nothing.
  const leaks = readOnly ? [] : await findUncommittedLeaks(store, secrets, base);
  if (leaks.length > 0) {
    const deletions = await store.run(["for-each-ref", "--format=delete %(refname)", `refs/tasks/${id}`]);
    await store.run(["update-ref", "--stdin"], { input: `${deletions}\n` });
    throw new Failure(
      `Your uncommitted changes hold ${describeLeaks(leaks)}, and would land with the work. No task was started. Take the secret out, have git ignore the file, or start without --include-uncommitted. If it is no secret, commit it first.`,
    );
  }
  const [[uncommitted, repository], remoteBranches] = await Promise.all([
    surveyed,
    hasRemoteBranches(repo, store, base),
  ]);
  const references: References = {
    ...named.references,
    ...(remoteBranches && { remoteBranches }),
    ...(issues.length > 0 && { issues }),
  };
  await scheduler.creation.run(async () => {
    const alias = `t${journal.state.counts.tasks + 1}`;
    const budget = tightest(params.budget);
    const goal = secrets.mask(words);
    const title = subject ? titleOf(subject) : headline(goal, TITLE_LENGTH);
    const branch = await freeBranchName(repo, alias, title);
    const created = {
      type: "task.created",
      task: id,
      alias,
      project,
      goal,
      title,
      check: readOnly ? null : check,
      mode,
      approvals,
      budget,
      branch,
      base: readOnly && !source && includeUncommitted ? { ...base, isCheckout: true } : base,
      binding,
      checkIsDefault: params.check === undefined,
      ...(withoutSecrets && { withoutSecrets }),
      ...(inPackage && { package: inPackage }),
      ...(Object.keys(references).length > 0 && { references }),
      planned: params.plan ?? false,
      parent: null,
      subtask: null,
      by: caller.actor,
    } as const;
    journal.append(
      created,
      { type: "execution.started", task: id, execution: randomUUID() },
      ...attached(id),
      ...attemptEvents(created, bindings, params.firstVerified ?? false, attached),
      ...(source?.pullRequest
        ? [{ type: "pull.linked", task: id, pullRequest: source.pullRequest } as const]
        : []),
    );
  });

  const notices = [
    ...aboutTerminal,
    ...aboutBinding,
    ...new Set(bindings.flatMap((each) => hostingNotices(each, settings))),
    ...aboutRace,
    ...repository,
    ...(source?.notices ?? []),
    ...named.notices,
    ...forge.notices,
    ...(inPackage ? [packageNotice(inPackage)] : []),
  ];
  if (!source && uncommitted.length > 0 && includeUncommitted === undefined) {
    notices.push(
      `The task starts from HEAD, without your uncommitted changes (${plural(uncommitted.length, "file")}). To take them along, add --include-uncommitted.`,
    );
  }
  const withheld = withoutSecrets ? [...included.map((file) => file.path), ...binding.sandbox.variables] : [];
  if (withheld.length > 0)
    notices.push(
      `The task ${isUntrusted ? "starts from" : "reads"} code that may be a stranger's, so it does not get your ${headline(withheld.join(", "), 200)}. If you trust the code, start it with --with-secrets.`,
    );
  else if (included.length > 0)
    notices.push(
      `.worktreeinclude gives the agent your ${headline(included.map((file) => file.path).join(", "), 200)}`,
    );
  const job = scheduler.jobOf(id);
  if (problem !== null && params.check === undefined && actionsOf(job.task).lands)
    notices.push(
      `${problem} To have an agent work it out: \`pitwall init --initializer\`, or E in the cockpit.`,
    );
  const { day } = binding.budgets;
  const { usd, tokens } = limitsOf({ budget: params.budget ?? {}, binding });
  const unpriced = [...new Set(bindings.flatMap(({ model }) => unpricedModels(model)))];
  if (unpriced.length > 0 && (tokens ?? usd ?? day.usd) !== undefined) {
    const bound = tokens === undefined ? "" : ` The task pauses after ${amountOf("tokens", tokens)} instead.`;
    notices.push(
      `No price is known for ${unpriced.join(" or ")}, so budgets cannot count it in dollars.${bound} To give a price, set model.prices.`,
    );
  }
  const isFirst = journal.state.counts.tasks === 1 && caller.actor.channel !== "demo";
  if (isFirst && unpriced.length === 0 && Object.keys(day).length === 0) {
    const own =
      usd === undefined ? "Spending has" : `This task pauses at ${amountOf("usd", usd)}, and there is`;
    notices.push(`${own} no daily limit. To set one: \`pitwall budget --usd 50\`, or B in the cockpit.`);
  }
  job.environment = caller.env;
  for (const member of job.withSubtasks) member.agent.prepare();
  scheduler.wake(job);
  // Meanwhile the sandbox starts and the model replies. A failure is reported when they are needed.
  copyBranches(job).catch(() => undefined);
  return { job, notices };
}

function titleOf({ name, title }: Pick<Issue, "name" | "title">): string {
  const suffix = ` (${name.length > TITLE_LENGTH / 2 ? name.replace(/.*#/, "issue ") : name})`;
  return (headline(title, TITLE_LENGTH - suffix.length) + suffix).trim();
}

/** The package that the caller is in. Its check stands in only for a detected one. */
function packageAt(root: string, cwd: string, checkIsDetected: boolean): Package | null {
  const found = detectPackage(root, path.relative(root, realpathSync(cwd)));
  return found && !checkIsDetected ? { ...found, check: null } : found;
}

function packageNotice({ folder, check }: Package): string {
  const scope = check === null ? "" : ` While the work stays inside it, the check is: ${check}`;
  return `The task starts in the package ${folder}.${scope}`;
}
