import { z } from "zod";
import type { Params } from "../../../protocol/commands.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { headline, plural } from "../../../protocol/text.ts";
import type { PullRequest } from "../../../protocol/values.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { startOfChanges, UNCOMMITTED } from "../../services/git/base.ts";
import { chooseRemotes, fetchTip } from "../../services/git/remotes.ts";
import { copyCommit } from "../../services/git/store.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { checkBranchCommits, finishedWork } from "../../tasks/landing.ts";
import { guardWork } from "../../tasks/outgoing.ts";
import { queueWork } from "../../tasks/steering.ts";
import { refuseAgentsPrograms } from "./agents-programs.ts";
import { descriptionOf, redescribed } from "./description.ts";
import { GitHub, placeOf } from "./github.ts";
import { linkTo, Pull } from "./pulls.ts";
import { pushWork, surveyRemote } from "./push.ts";

/** By task. */
export const pullUpdates = new KeyedMutex();

export interface Report {
  summary: string;
  notices: string[];
}

const Repository = z.object({ full_name: z.string(), default_branch: z.string() });

type Wishes = Omit<Params<"pull.open">, "task">;

/** Pushes a done task, and opens its pull request or updates the one that it has. */
export function proposeWork(job: Job, wishes: Wishes, caller: Caller, signal: AbortSignal): Promise<Report> {
  return pullUpdates.run(job.task.id, async () => {
    await checkBranchCommits(job, caller, signal);
    const work = await finishedWork(job);
    const { id: task, alias, pullRequest } = job.task;
    const pull =
      pullRequest && (await new GitHub(pullRequest, caller.env).get(`/pulls/${pullRequest.number}`, Pull));
    if (pull?.merged_at && hasPushed(job, work, pull.head.sha))
      return { summary: `${pull.html_url} is merged, and ${alias} has no newer work.`, notices: [] };
    if (!pullRequest || pull?.state !== "open") return open(job, work, wishes, caller.env);
    if (
      (wishes.branch ?? pullRequest.branch) !== pullRequest.branch ||
      (wishes.into ?? pull.base.ref) !== pull.base.ref
    )
      throw new Failure(
        "usage",
        `${alias} already has ${pullRequest.url}, from ${pullRequest.branch} into ${pull.base.ref}. Change or close it there first.`,
      );

    const outcome = await update(job, pullRequest, pull, work, caller.env);
    if (outcome !== "overtaken")
      return {
        summary: outcome === "pushed" ? `Updated ${pullRequest.url}` : `${pullRequest.url} is up to date.`,
        notices:
          wishes.title === undefined ? [] : ["The title of an open pull request is changed on GitHub."],
      };
    return {
      summary: `Someone has pushed to ${pullRequest.url}. ${alias} takes their commits in, checks again, and then updates it.`,
      notices: await queueWork(job, caller, () => [
        { type: "pull.reviewed", task, items: [], by: caller.actor },
      ]),
    };
  });
}

async function open(job: Job, work: string, wishes: Wishes, env: Record<string, string>): Promise<Report> {
  const { task, repo, store, journal } = job;
  const { branch = task.branch, title = task.title, draft = false } = wishes;
  if (branch.startsWith("-") || (await repo.ask(["check-ref-format", `refs/heads/${branch}`])) === null)
    throw new Failure(
      "usage",
      `git does not take "${branch}" as a branch's name. Try one such as fix/rounding.`,
    );
  await guardWork(job, work);
  await refuseAgentsPrograms(job);
  await copyCommit(store, repo, work);
  if (!wishes.includeUncommitted) await refuseUncommitted(job, work);
  const { target, push: remote } = await chooseRemotes(repo);
  const github = new GitHub(await placeOf(repo, target), env);
  // Before anything is pushed, so that a missing login changes nothing.
  const { full_name: name, default_branch: fallback } = await github.get("", Repository);
  // A remote's address may have a name that the repository has since given up.
  const pushedTo = await placeOf(repo, remote, "push");
  const home =
    pushedTo.repository === github.place.repository
      ? name
      : (await new GitHub(pushedTo, env).get("", Repository)).full_name;

  const leader = journal.state.tasks[task.base.follows ?? ""];
  const stackedOn = leader?.landed === leader?.head ? undefined : leader?.pullRequest?.branch;
  const into = wishes.into ?? stackedOn ?? task.base.branch ?? fallback;
  const theirs = await fetchTip(repo, target, `refs/heads/${into}`, env);
  if (theirs === null)
    throw new Failure(
      "failed",
      `${target} has no branch ${into} to merge into. Push it, or name another with --into.`,
    );
  const along = Number(await repo.run(["rev-list", "--count", startOfChanges(task), "--not", theirs]));

  const { tip, hasNews } = await surveyRemote(job, { remote, branch }, env);
  if (hasNews)
    throw new Failure(
      "failed",
      `Someone has pushed to ${branch}. \`pitwall sync ${task.alias}\` takes their commits in.`,
    );
  await pushWork(job, { remote, branch, tip, work, theirs }, env);
  const head = `${home.replace(/\/.*/, "")}:${branch}`;
  // An earlier try may have opened it, and been cut off before it could say so.
  const existing = await github.get(`/pulls?state=open&head=${encodeURIComponent(head)}`, z.array(Pull));
  // The owner alone does not name a fork within one organisation.
  const fork = home === name ? {} : { head_repo: home };
  const wanted = { title, head, ...fork, base: into, draft, body: descriptionOf(job) };
  const pull =
    existing.find((each) => each.head.ref === branch && each.head.repo?.full_name === home) ??
    (await github.send("POST", "/pulls", wanted, Pull).catch((error: unknown) => {
      throw new Failure("failed", `${branch} is pushed, but has no pull request yet. ${messageOf(error)}`);
    }));
  journal.append({ type: "pull.linked", task: task.id, pullRequest: linkTo(github, pull, remote) });
  return {
    summary: `Opened ${pull.html_url}`,
    notices:
      along > 0
        ? [`It also holds ${plural(along, "commit")} from before the task that ${target}/${into} lacks.`]
        : [],
  };
}

/** Looks in the history, since they also come along with another task's work. */
async function refuseUncommitted({ task, repo }: Job, work: string): Promise<void> {
  const range = ["--ignore-missing", work, "--not", "HEAD", "--remotes"];
  const files = await repo.list([
    "log",
    "-z",
    "--format=",
    "--name-only",
    `--grep=^${UNCOMMITTED}$`,
    ...range,
    "--",
  ]);
  if (files.length === 0) return;
  throw new Failure(
    "failed",
    `${task.alias} builds on your uncommitted changes (${headline(files.join(", "), 200)}), and would publish them. Commit them and sync the task, or add --include-uncommitted.`,
  );
}

function hasPushed({ task, journal }: Job, work: string, tip: string): boolean {
  const last = journal.eventsOfType(task.id, "push.started").at(-1);
  const hasArrived = journal.eventsOfType(task.id, "push.finished").at(-1)?.error === null;
  return tip === work || (last?.work === work && hasArrived);
}

/** When it is `overtaken`, someone else's commits have been queued for the task, and nothing was pushed. */
export async function update(
  job: Job,
  link: PullRequest,
  pull: Pull,
  work: string,
  env: Record<string, string>,
): Promise<"pushed" | "current" | "overtaken"> {
  await refuseAgentsPrograms(job);
  const { tip, hasNews } = await surveyRemote(job, link, env);
  if (hasNews) return "overtaken";
  const pushed = await pushWork(job, { ...link, tip, work }, env);
  const body = redescribed(pull.body ?? "", descriptionOf(job));
  if (body !== (pull.body ?? ""))
    await new GitHub(link, env).send("PATCH", `/pulls/${link.number}`, { body }, Pull);
  return pushed ? "pushed" : "current";
}

export async function openPull({ task }: Job, link: PullRequest, env: Record<string, string>): Promise<Pull> {
  const pull = await new GitHub(link, env).get(`/pulls/${link.number}`, Pull);
  if (pull.state === "open") return pull;
  throw new Failure(
    "failed",
    `${link.url} is ${pull.merged_at === null ? "closed" : "merged"}. For further work, \`pitwall land ${task.alias} --pr\` opens another.`,
  );
}

/** After a review has been worked through. Returns what stood in the way, if anything. */
export async function pushAnswer(job: Job, work: string): Promise<string | null> {
  const { task, secrets, journal, environment } = job;
  const { pullRequest, alias } = task;
  // With more for the agent to do, this is not yet the answer.
  if (!pullRequest || !task.pushWhenDone || task.messages.length > 0 || task.incoming?.length) return null;
  let problem: string | null = null;
  try {
    const outcome = await update(
      job,
      pullRequest,
      await openPull(job, pullRequest, environment),
      work,
      environment,
    );
    if (outcome === "overtaken") return null;
  } catch (error) {
    problem = `The pull request was not updated. ${secrets.mask(messageOf(error))}\n\`pitwall pr ${alias}\` tries again.`;
  }
  journal.append({ type: "pull.answered", task: task.id, error: problem });
  return problem;
}
