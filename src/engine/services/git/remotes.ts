import { Failure, UsageError } from "../../../protocol/failure.ts";
import type { Git } from "./git.ts";

const NETWORK_TIMEOUT_MS = 10 * 60_000;
const LOOK_TIMEOUT_MS = 10_000;

/** Runs git against a remote with the calling client's environment, so with that client's SSH agent and tokens. */
export async function runOnRemote(repo: Git, args: string[], env: Record<string, string>): Promise<string> {
  const { exitCode, stdout, stderr } = await repo.attempt(args, {
    inherit: env,
    timeoutMs: NETWORK_TIMEOUT_MS,
  });
  if (exitCode === 0) return stdout;
  throw new Failure(
    `git ${args[0] ?? ""} ${exitCode === null ? "took over 10 minutes" : "failed"}: ${stderr}`,
  );
}

/** Fetches a remote ref's commit without moving any ref. Null when the remote has no such ref. */
export async function fetchTip(
  repo: Git,
  remote: string,
  ref: string,
  env: Record<string, string>,
): Promise<string | null> {
  const listed = (await runOnRemote(repo, ["ls-remote", "--", remote, ref], env)).split("\n");
  const [commit] = listed.map((line) => line.split("\t")).find(([, name]) => name === ref) ?? [];
  if (commit === undefined) return null;
  const flags = ["--quiet", "--no-tags", "--no-write-fetch-head"];
  if (!(await repo.resolve(`${commit}^{commit}`)))
    await runOnRemote(repo, ["fetch", ...flags, "--", remote, commit], env);
  return commit;
}

/**
 * Asks each remote whether a branch or tag there has a commit. Remote-tracking branches miss a push to an address,
 * and any that a single-branch clone does not follow. A tip that is not here counts for nothing.
 */
export async function askRemotesFor(
  repo: Git,
  commit: string,
  env: Record<string, string>,
): Promise<{ holders: string[]; unreachable: string[] }> {
  const answers = { holders: [] as string[], unreachable: [] as string[] };
  for (const remote of await remotesOf(repo)) {
    const args = ["ls-remote", "--heads", "--tags", "--", (await pushAddress(repo, remote)) ?? remote];
    const { exitCode, stdout } = await repo.attempt(args, { inherit: env, timeoutMs: LOOK_TIMEOUT_MS });
    const input = stdout.replace(/^(\w+)\t.*$/gm, "^$1");
    if (exitCode !== 0) answers.unreachable.push(remote);
    else if ((await repo.run(["rev-list", "-1", "--ignore-missing", commit, "--stdin"], { input })) === "")
      answers.holders.push(remote);
  }
  return answers;
}

async function remotesOf(repo: Git): Promise<string[]> {
  return (await repo.run(["remote"])).split("\n").filter(Boolean);
}

/** Null for a remote that pushes to where it fetches from. */
export function pushAddress(repo: Git, remote: string): Promise<string | null> {
  return repo.ask(["config", `remote.${remote}.pushurl`]);
}

/** The remote that pull requests go to, and the one that branches are pushed to. They differ in a fork. */
export async function chooseRemotes(repo: Git): Promise<{ target: string; push: string }> {
  const remotes = await remotesOf(repo);
  const firstOf = (...names: (string | null)[]): string | undefined =>
    names.find((name): name is string => name !== null && remotes.includes(name));
  const target = firstOf("upstream", "origin") ?? remotes[0];
  if (target === undefined)
    throw new UsageError(`${repo.folder} has no remote. Add one: git remote add origin ADDRESS`);
  return { target, push: firstOf(await repo.ask(["config", "remote.pushDefault"]), "origin") ?? target };
}
