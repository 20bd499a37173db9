import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "./git.ts";

/** With `commit.gpgSign` set, writes `commit` and its history again, signed, down to the commits in `known`. `replaced` maps parents. */
export async function signed(
  repo: Git,
  env: Record<string, string>,
  commit: string,
  known: string[],
  replaced: Map<string, string>,
): Promise<string> {
  if ((await repo.attempt(["config", "--type=bool", "commit.gpgSign"], { env })).stdout.trim() !== "true")
    return commit;
  const format = ["--no-show-signature", "--date=raw", "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B"];
  for (const entry of await repo.list([
    "log",
    "-z",
    "--reverse",
    "--topo-order",
    ...format,
    commit,
    "--not",
    ...known,
  ])) {
    const [id = "", tree = "", parents = "", name = "", email = "", date = "", ...message] =
      entry.split("\n");
    const parentFlags = parents
      .split(" ")
      .filter(Boolean)
      .flatMap((parent) => ["-p", replaced.get(parent) ?? parent]);
    const author = { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: date };
    const { exitCode, stdout, stderr } = await repo.attempt(["commit-tree", "-S", tree, ...parentFlags], {
      input: message.join("\n"),
      env: { ...env, ...author },
    });
    if (exitCode !== 0)
      throw new Failure(
        "failed",
        `git could not sign, as commit.gpgSign asks: ${stderr}\nNothing was changed. Unlock your key, then land again.`,
      );
    replaced.set(id, stdout.trim());
  }
  return replaced.get(commit) ?? commit;
}
