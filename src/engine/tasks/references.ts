// Finds what a new task may read besides its own commit, in the request's flags and in its goal.
import path from "node:path";
import type { Params } from "../../protocol/commands.ts";
import { UsageError } from "../../protocol/failure.ts";
import { MAX_NAMED_BRANCHES, type References } from "../../protocol/references.ts";
import { someOf } from "../../protocol/text.ts";
import type { Base } from "../../protocol/values.ts";
import { homeOf, resolvePath } from "../base/config/file.ts";
import { resolveOrigin } from "../services/git/base.ts";
import { currentBranch } from "../services/git/checkout.ts";
import type { Git } from "../services/git/git.ts";
import {
  type Branch,
  listBranches,
  ownName,
  shortName,
  withoutTasksWork,
} from "../services/git/other-branches.ts";
import { findRepositories, REPOSITORIES_FOLDER } from "../services/git/other-repositories.ts";
import { isMarkedPartial, sizeOfHistory } from "../services/git/partial.ts";
import type { Store } from "../services/git/store.ts";
import type { Services } from "../services/services.ts";
import { tasksWork } from "../workspace/references.ts";
import { holdsStrangersCode } from "./incoming/sources.ts";
import type { Caller, Source } from "./job.ts";

const WORD = /[\p{L}\p{N}_](?:[\p{L}\p{N}_./+@-]*[\p{L}\p{N}_])?/gu;
/** No word of a sentence looks like this by chance. */
const LIKE_A_BRANCH = /[\d_./-]|^(main|master|develop|trunk)$/;

type Request = Pick<Params<"task.start">, "goal" | "readBranches" | "readRepositories">;

interface Named {
  references: Pick<References, "branches" | "repositories">;
  /** One of the branches may hold a stranger's code. */
  isUntrusted: boolean;
  notices: string[];
}

/** The branches and repositories that a request names. One in a flag must be there to read; one in the goal may not. */
export async function findNamed(
  { journal: { state }, folders }: Pick<Services, "journal" | "folders">,
  repo: Git,
  caller: Caller,
  { goal, readBranches = [], readRepositories = [] }: Request,
  source: Source | undefined,
): Promise<Named> {
  const places = readRepositories.map((folder) => resolvePath(folder, caller.cwd, homeOf(caller.env)));
  const repositories = await findRepositories(places, repo, folders.state);
  const notices = repositories.map(
    ({ name, root, commit }) =>
      `The agent can read ${root} as committed at ${commit.slice(0, 12)}, in ${path.posix.join(REPOSITORIES_FOLDER, name)}.`,
  );

  const words = branchWords(goal);
  const all = words.size + readBranches.length > 0 ? await listBranches(repo) : [];
  const flagged = readBranches.flatMap((name) => {
    const found = all.filter(({ ref }) => namesOf(ref).includes(name));
    if (found.length > 0) return found;
    throw new UsageError(`There is no branch ${name} here. Fetch it first; \`git branch --all\` lists them.`);
  });
  let mentioned = all.filter(({ ref }) => namesOf(ref).some((name) => words.has(name)));
  if (mentioned.length > 0 && !source) {
    const own = `refs/heads/${(await currentBranch(repo)) ?? ""}`;
    mentioned = mentioned.filter(({ ref }) => ref !== own);
  }
  const named = [...new Set([...flagged, ...mentioned.slice(0, MAX_NAMED_BRANCHES)])];

  const given: Branch[] = [];
  let isUntrusted = false;
  if (named.length > 0) {
    const origin = source?.commit ?? "HEAD";
    const free = await withoutTasksWork(repo, named, all, { origin, work: tasksWork(state, repo.folder) });
    const mayLack = await isMarkedPartial(repo);
    for (const branch of named) {
      const name = shortName(branch.ref);
      let problem: string | undefined;
      if (!free.includes(branch))
        problem = `${name} is a task's branch, or holds a task's work that has not landed, so the agent cannot read it. To build on that work, use --from.`;
      else if (mayLack && (await sizeOfHistory(repo, [branch.id])) === null)
        problem = `This partial clone lacks files of ${name}'s history, so the agent cannot read that branch. A full clone has them.`;
      if (problem !== undefined && flagged.includes(branch)) throw new UsageError(problem);
      if (problem !== undefined) notices.push(problem);
      else given.push(branch);
    }
    for (const { id } of given) isUntrusted ||= await holdsStrangersCode({ state, repo }, id);
  }
  const unasked = given.filter((branch) => !flagged.includes(branch) && branch.ref.startsWith("refs/heads/"));
  if (unasked.length > 0)
    notices.push(
      `The agent can read your ${someOf(unasked.map(({ ref }) => shortName(ref)))}, since the goal names it.`,
    );

  const references = {
    ...(given.length > 0 && { branches: given.map(({ ref }) => ref) }),
    ...(repositories.length > 0 && { repositories }),
  };
  return { references, isUntrusted, notices };
}

/** Whether there are any to give. A partial clone of which the store has no history has none. */
export async function hasRemoteBranches(repo: Git, store: Store, base: Base): Promise<boolean> {
  if ((await repo.run(["for-each-ref", "--count=1", "--format=x", "refs/remotes"])) === "") return false;
  const isCut = store.shallowCommits.includes((await resolveOrigin(store, base)) ?? base.commit);
  return !isCut || !(await isMarkedPartial(repo));
}

function namesOf(ref: string): string[] {
  return [ref, shortName(ref), ownName(ref)];
}

/** The words that may name a branch. A plain one, such as `docs`, does only in quotes or next to the word "branch". */
function branchWords(goal: string): Set<string> {
  // What is quoted or pasted may be anyone's text.
  const own = goal.replace(/^```[^]*?^```|^[ \t]*>.*/gm, "");
  const words = Array.from(own.matchAll(WORD)).flatMap(({ 0: word, index }) => {
    const [before, after] = [
      own.slice(Math.max(0, index - 10), index),
      own.slice(index + word.length).slice(0, 10),
    ];
    const isMarked =
      (/[`'"]$/.test(before) && /^[`'"]/.test(after)) ||
      /\bbranch $/i.test(before) ||
      /^ branch\b/i.test(after);
    return isMarked || LIKE_A_BRANCH.test(word) ? word.split(/\.{2,3}/) : [];
  });
  return new Set(words);
}
