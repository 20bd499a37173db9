import { existsSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../protocol/failure.ts";
import { Git, type Identity } from "./git.ts";
import { lfsNotices } from "./lfs.ts";
import { submoduleNotices } from "./submodules.ts";

// Questions about the person's repository. Nothing here changes it.

export async function findRoot(cwd: string): Promise<string> {
  const { exitCode, stdout, stderr } = await new Git(cwd).attempt(["rev-parse", "--show-toplevel"]);
  if (exitCode === 0) return stdout.replace(/\n$/, "");
  if (!/not a git repository|work tree/.test(stderr))
    throw new Failure("usage", `git cannot use ${cwd}: ${stderr}`);
  throw new Failure(
    "usage",
    `${cwd} is not a git repository. Go to your project's checkout, or run \`git init\` here.`,
  );
}

export function isGone(root: string): boolean {
  return !existsSync(path.join(root, ".git"));
}

/** Null on a detached HEAD. */
export async function currentBranch(repo: Git): Promise<string | null> {
  return (await repo.ask(["symbolic-ref", "--quiet", "HEAD"]))?.replace(/^refs\/heads\//, "") ?? null;
}

/** Changed, staged and untracked files. */
export async function uncommittedFiles(repo: Git): Promise<string[]> {
  const entries = await repo.list([
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=normal",
  ]);
  return entries.map((entry) => entry.slice("XY ".length));
}

export async function identityOf(repo: Git): Promise<Identity> {
  const [name, email] = await Promise.all([
    repo.ask(["config", "user.name"]),
    repo.ask(["config", "user.email"]),
  ]);
  return { name: name || "pitwall", email: email || "pitwall@localhost" };
}

/** `pitwall/t3-fix-routing`, with a number added when another state folder has used that name. */
export async function freeBranchName(repo: Git, alias: string, title: string): Promise<string> {
  const words =
    title
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const stem = [alias, ...words.slice(0, 6)].join("-").slice(0, 48).replace(/-$/, "");
  // git cannot keep branches under a name that is itself a branch.
  const separator = (await repo.resolve("refs/heads/pitwall")) ? "-" : "/";
  for (let n = 1; ; n++) {
    const name = `pitwall${separator}${stem}${n > 1 ? `-${n}` : ""}`;
    if (!(await repo.resolve(`refs/heads/${name}`))) return name;
  }
}

/** What a task's clone will lack, for the person to see when it starts. */
export async function repositoryNotices(repo: Git): Promise<string[]> {
  return (await Promise.all([submoduleNotices(repo), lfsNotices(repo)])).flat();
}
