import { Failure } from "../../protocol/failure.ts";
import type { Source } from "../incoming/sources.ts";
import type { Git } from "../repo/git.ts";
import { chooseRemotes, fetchTip } from "../repo/remotes.ts";
import { GitHub, placeOf } from "./github.ts";
import { linkTo, Pull } from "./pulls.ts";

/** A pull request's latest commit, as a place for a task to start. `name` is its number or its address. */
export async function fetchPullRequest(
  repo: Git,
  name: string,
  env: Record<string, string>,
): Promise<Source> {
  const { target, push } = await chooseRemotes(repo);
  const github = new GitHub(await placeOf(repo, target), env);
  const { host, repository } = github.place;
  const [, address, number = ""] = /^(?:#|https?:\/\/(.+)\/pull\/)?(\d+)/.exec(name) ?? [];
  if (address !== undefined && address.toLowerCase() !== `${host}/${repository}`.toLowerCase())
    throw new Failure(
      "usage",
      `That pull request is of ${address}, and this project is ${host}/${repository}.`,
    );
  const pull = await github.get(`/pulls/${number}`, Pull);
  const commit = await fetchTip(repo, target, `refs/pull/${number}/head`, env);
  if (commit === null) throw new Failure("failed", `${target} does not have the commits of #${number}.`);

  const source = { commit, name: `#${number}`, branch: pull.base.ref, follows: pull.html_url };
  for (const remote of pull.state === "open" ? new Set([target, push]) : []) {
    const isHome =
      (await placeOf(repo, remote)).repository.toLowerCase() === pull.head.repo?.full_name.toLowerCase();
    if (isHome) return { ...source, pullRequest: linkTo(github, pull, remote) };
  }
  const why = pull.state === "open" ? "comes from someone else's fork" : "is closed";
  return {
    ...source,
    notices: [`#${number} ${why}, so \`pitwall land --pr\` will open another pull request.`],
  };
}
