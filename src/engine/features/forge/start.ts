import { Failure, UsageError } from "../../../protocol/failure.ts";
import type { Git } from "../../services/git/git.ts";
import { chooseRemotes, fetchTip } from "../../services/git/remotes.ts";
import { guidesAt } from "../../services/guides.ts";
import { findSkills, SKILL_FOLDERS } from "../../services/skills.ts";
import type { Source } from "../../tasks/job.ts";
import { addressOf, GitHub, linkTo, Pull } from "./github.ts";

/** A pull request's latest commit, as a place for a task to start. `name` is its number or its address. */
export async function fetchPullRequest(
  repo: Git,
  name: string,
  env: Record<string, string>,
): Promise<Source> {
  const { target, push } = await chooseRemotes(repo);
  const github = new GitHub(await addressOf(repo, target), env);
  const { host, repository } = github.place;
  const [, address, number = ""] = /^(?:#|https?:\/\/(.+)\/pull\/)?(\d+)/.exec(name) ?? [];
  if (address !== undefined && address.toLowerCase() !== `${host}/${repository}`.toLowerCase())
    throw new UsageError(
      `That pull request is of ${address}, and this project is ${host}/${repository}. If yours is a fork of it, add that as the remote upstream.`,
    );
  const pull = await github.get(`/pulls/${number}`, Pull);
  const commit = await fetchTip(repo, target, `refs/pull/${number}/head`, env);
  if (commit === null) throw new Failure(`${target} does not have the commits of #${number}.`);

  const source = { commit, name: `#${number}`, branch: pull.base.ref, follows: pull.html_url };
  const home = pull.head.repo?.full_name.toLowerCase();
  let isOwn = home === pull.base.repo.full_name.toLowerCase();
  for (const remote of new Set([target, push])) {
    const place = await addressOf(repo, remote, "push").catch(() => null);
    if (!place || place.repository.toLowerCase() !== home) continue;
    if (pull.state === "open") return { ...source, pullRequest: linkTo(github, pull, remote) };
    isOwn = true;
  }
  const isUntrusted = !isOwn && pull.merged_at === null;
  if (isUntrusted) {
    const trunk = await fetchTip(repo, target, `refs/heads/${pull.base.ref}`, env);
    await refuseNewGuidance(repo, number, commit, trunk);
  }
  const why = pull.state === "open" ? "is on a branch that none of your remotes pushes to" : "is closed";
  return {
    ...source,
    isUntrusted,
    notices: [`#${number} ${why}, so \`pitwall land --pr\` will open another pull request.`],
  };
}

/** Guides and skills reach the agent as the project's own words, so a stranger may not write them unseen. */
async function refuseNewGuidance(
  repo: Git,
  number: string,
  commit: string,
  trunk: string | null,
): Promise<void> {
  async function guidanceAt(at: string | null): Promise<string> {
    if (at === null) return "";
    const guides = await guidesAt(repo, at, Infinity);
    // A linked skill's text and files lie elsewhere.
    const skills = await findSkills(repo, at, []);
    const folders = [...SKILL_FOLDERS, ...skills.map(({ folder }) => folder)];
    return JSON.stringify([
      guides,
      skills,
      await repo.run(["--literal-pathspecs", "ls-tree", "-r", at, "--", ...folders]),
    ]);
  }
  const fork = trunk && (await repo.ask(["merge-base", trunk, commit]));
  if ((await guidanceAt(fork)) === (await guidanceAt(commit))) return;
  const short = commit.slice(0, 12);
  throw new Failure(
    `#${number} comes from someone else's fork, and changes the guides or skills that an agent follows, such as AGENTS.md. Read \`git diff ${fork?.slice(0, 12) ?? "HEAD"} ${short}\`. To go on all the same, name its commit in place of #${number}: ${short}`,
  );
}
