// From the lines of a file to commits in a store: pitwall's own cases, and SWE-bench's instances.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { type CaseLine, type Instance, type OwnCase, refuseLines } from "../../../protocol/eval-cases.ts";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { ENGINE_IDENTITY, Git, withProcessEnv } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";
import type { Case } from "./grading.ts";
import type { EvalContext, Workbench } from "./workbench.ts";

const CLONE_TIMEOUT_MS = 30 * 60_000;

/** By folder. */
const clones = new KeyedMutex();

export interface Located {
  line: CaseLine;
  /** The repository that has its commits, or that they will be cloned into. */
  root: string;
}

/** Throws for the cases that this repository cannot serve, and names their lines. */
export async function locateCases(context: EvalContext, file: string, lines: CaseLine[]): Promise<Located[]> {
  const repo = new Git(context.root);
  const located: Located[] = [];
  const problems: [number, string][] = [];
  for (const line of lines) {
    const written = line.case;
    const isElsewhere = "repo" in written && !(await commitIn(repo, written.base_commit));
    const root = isElsewhere
      ? path.join(context.services.folders.state, "repositories", written.repo)
      : context.root;
    const problem = "repo" in written ? null : await problemOf(repo, written);
    if (problem !== null) problems.push([line.line, problem]);
    located.push({ line, root });
  }
  refuseLines(file, problems);
  return located;
}

async function problemOf(
  repo: Git,
  { commit, base = `${commit}^`, tests = [] }: OwnCase,
): Promise<string | null> {
  for (const revision of [commit, base])
    if (!(await commitIn(repo, revision)))
      return `${repo.folder} has no commit ${revision.replace(/(?<=^\w{12})\w+/, "")}; in a shallow clone, run \`git fetch --unshallow\``;
  if (await repo.isAncestor(commit, base)) return "base already has commit, and with it the answer";
  for (const test of tests)
    if (!(await repo.resolve(`${commit}:${test}`)) && !(await repo.resolve(`${base}:${test}`)))
      return `tests names ${test}, which commit does not have`;
  return null;
}

/** The commit that the agent starts from. An instance's repository is cloned first, if need be. */
export async function baseOf(
  { caller }: EvalContext,
  { line: { case: written }, root }: Located,
): Promise<string> {
  const repo = new Git(root);
  const base = "repo" in written ? written.base_commit : (written.base ?? `${written.commit}^`);
  if ("repo" in written) await clones.run(root, () => fetchInstance(repo, written, caller.env));
  return repo.run(["rev-parse", "--verify", `${base}^{commit}`]);
}

/** Brings the case's commits into the store. An instance whose patches do not apply has its base for a fix. */
export async function takeCase(
  bench: Workbench,
  { id, case: written }: CaseLine,
  base: string,
): Promise<Case> {
  await bench.take(base);
  if ("repo" in written)
    return {
      id,
      goal: written.problem_statement,
      base,
      commit: await withPatches(bench.store, base, written),
    };
  const commit = await bench.repo.run(["rev-parse", "--verify", `${written.commit}^{commit}`]);
  await bench.take(commit);
  return { ...written, id, base, commit };
}

function commitIn(repo: Git, revision: string): Promise<string | null> {
  return repo.resolve(`${revision}^{commit}`);
}

/** Without a checkout, so that no config, agent or memory of that repository's has any effect. */
async function fetchInstance(
  clone: Git,
  { repo, base_commit: base }: Instance,
  env: Record<string, string>,
): Promise<void> {
  const address = `https://github.com/${repo}.git`;
  async function online(git: Git, ...args: string[]): Promise<void> {
    const { exitCode, stderr } = await git.attempt(args, {
      inherit: withProcessEnv(env),
      timeoutMs: CLONE_TIMEOUT_MS,
    });
    if (exitCode !== 0)
      throw new Failure(`Could not get ${base.slice(0, 12)} from ${address}: ${headline(stderr, 300)}`);
  }
  if (!existsSync(clone.folder)) {
    const [parent, draft] = [path.dirname(clone.folder), `${clone.folder}.${randomUUID()}`];
    await mkdir(parent, { recursive: true, mode: 0o700 });
    try {
      await online(new Git(parent), "clone", "--quiet", "--no-checkout", address, draft);
      await rename(draft, clone.folder);
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
  if (!(await commitIn(clone, base))) await online(clone, "fetch", "--quiet", "origin", base);
}

function withPatches(store: Store, base: string, { patch, test_patch: tests }: Instance): Promise<string> {
  return store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    await store.run(["read-tree", base], { env });
    for (const text of [patch, tests]) {
      const input = (text ?? "").replace(/[^\n]$/, "$&\n");
      if ((await store.attempt(["apply", "--cached", "-"], { env, input })).exitCode !== 0) return base;
    }
    return store.commit(await store.run(["write-tree"], { env }), [base], "The real fix", ENGINE_IDENTITY);
  });
}
