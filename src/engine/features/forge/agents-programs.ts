import { readFile, realpath } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "../../services/git/git.ts";
import type { Job } from "../../tasks/job.ts";

/** The settings that name a program which signing or pushing runs. */
const PROGRAMS = String.raw`^(gpg\.(.*\.)?(program|defaultkeycommand)|core\.(sshcommand|askpass)|credential\.(.*\.)?helper)$`;
const MOST_HOOK_LENGTH = 100_000;

/**
 * A push runs the person's `pre-push` hook and their signing program from their checkout. While that is on the task's
 * branch, those may be the agent's. What has landed is the person's own.
 */
export async function refuseAgentsPrograms({ task, repo }: Job): Promise<void> {
  const since = task.landed ?? task.base.commit;
  const log = [
    "log",
    "-z",
    "--no-show-signature",
    "--format=",
    "--name-only",
    "--no-renames",
    `--grep=^Pitwall-Task: ${task.id}`,
  ];
  const others = [`--exclude=${task.branch}`, "--branches"];
  const written = new Set(
    await repo.list([...log, "--ignore-missing", "HEAD", "--not", since, ...others, "--"]),
  );
  if (written.size === 0) return;
  const { folders, text } = await programsOf(repo);
  const file = [...written].find(
    (each) =>
      text.includes(each) || folders.some((folder) => each === folder || each.startsWith(`${folder}/`)),
  );
  if (file === undefined) return;
  throw new Failure(
    "failed",
    `Your checkout has ${task.alias}'s version of ${file}, which the push could run, so nothing was pushed. Switch to ${task.base.branch ?? "another branch"}, then try again.`,
  );
}

/** Where in the checkout the hook and its helpers are, and every command line that may name a file. */
async function programsOf(repo: Git): Promise<{ folders: string[]; text: string }> {
  const settings = (await repo.ask(["config", "--get-regexp", PROGRAMS])) ?? "";
  const [root, hooks] = [await realpath(repo.folder), await repo.gitPath("hooks")];
  const hook = await realpath(path.join(hooks, "pre-push")).catch(() => null);
  // husky keeps its own scripts in `_`, and the project's one folder up.
  const folder = path.relative(root, await realpath(hooks).catch(() => hooks)).replace(/\/_$/, "");
  return {
    folders: [folder, ...(hook === null ? [] : [path.relative(root, hook)])],
    text: `${settings}\n${hook === null ? "" : (await readFile(hook, "utf8")).slice(0, MOST_HOOK_LENGTH)}`,
  };
}
