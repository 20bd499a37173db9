// Copies commits from the store into a workspace, as packs over the sandbox's control channel.
import { isDeepStrictEqual } from "node:util";
import type { Repository } from "../../../protocol/references.ts";
import type { Control, ControlOptions } from "../../../sandbox/sandbox.ts";
import { storedTags, type Tag } from "./base.ts";
import { sendReadableFiles } from "./filter-records.ts";
import { Git, type Identity } from "./git.ts";
import type { Branch } from "./other-branches.ts";
import { historyLimit, REPOSITORIES_FOLDER } from "./other-repositories.ts";
import { NO_LAZY_FETCH } from "./partial.ts";
import { runInWorkspace, sendFile } from "./sandbox-git.ts";
import type { Store } from "./store.ts";
import { storedSubmodules } from "./submodules.ts";

/** Output of installs and test runs. Every workspace ignores it, even if the project does not. */
export const LOCAL_EXCLUDES = [
  "node_modules/",
  ".pnpm-store/",
  ".venv/",
  "*.egg-info/",
  "__pycache__/",
  ".pytest_cache/",
  ".coverage",
];

/** Lists each HEAD that the engine has replaced in a workspace. The store has that work under other ids. */
export const SUPERSEDED = ".git/pitwall-superseded";
const SUPERSEDE_HEAD = `git rev-parse --quiet --verify HEAD >> ${SUPERSEDED} || :`;

const CLONE = `
  folder=$1 head=$2 files=$3 branch=$4 name=$5 email=$6 shallow=$7 tags=$8 excludes=$9
  cd "./$folder"
  if [[ $files ]]; then find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +; else rm -rf .git; fi
  git init --quiet --object-format="$( ((\${#head} > 40)) && echo sha256 || echo sha1 )"
  git config user.name "$name"
  git config user.email "$email"
  [[ -d .git/info ]] || mkdir .git/info
  echo "$excludes" > .git/info/exclude
  if [[ $shallow ]]; then printf %s "$shallow" > .git/shallow; fi
  git index-pack --stdin > /dev/null
  if [[ $tags ]]; then printf %s "$tags" > .git/packed-refs; fi
  git symbolic-ref HEAD "refs/heads/$branch"
  if [[ $files ]]; then git reset --quiet --hard "$files"; fi
  if [[ $files != "$head" ]]; then git reset --quiet "$head"; fi`;

/** Without this, `git submodule` takes them for uninitialised, and tries the network. */
const REGISTER_SUBMODULES = `
  for folder; do (cd "./$folder"; if [[ -f .gitmodules ]]; then git submodule --quiet init || :; fi) done`;

const COMMITS_HELD = `git rev-list --ignore-missing --max-count=1 "$1"; git rev-list --max-count=100 HEAD || :`;

/** The clone keeps its own, since the store may have got more history than it had when the clone was made. */
const addShallow = (commits: string): string =>
  `if [[ ${commits} ]]; then printf %s "${commits}" >> .git/shallow; sort -u -o .git/shallow .git/shallow; fi`;

const RESTORE = `
  ${addShallow("$2")}
  git index-pack --stdin > /dev/null
  rm -f .git/index.lock
  ${SUPERSEDE_HEAD}
  git add --all
  git reset --quiet --hard "$1"
  git reset --quiet "$1^"`;

/** Lists the commit and ref of each branch that the workspace was given to read. */
export const GIVEN_BRANCHES = ".git/pitwall-branches";

// A local branch that the agent has moved or checked out stays as it is.
const ADD_BRANCHES = `
  ${addShallow("$2")}
  git index-pack --stdin > /dev/null
  touch ${GIVEN_BRANCHES}
  sed -n 's|^[^ ]* refs/remotes/|delete refs/remotes/|p' ${GIVEN_BRANCHES} | git update-ref --stdin
  printf %s "$1" | while read -r id ref; do
    if [[ $ref == refs/remotes/* ]]; then echo "update $ref $id"
    elif ! now=$(git rev-parse --quiet --verify "$ref") || grep -qxF "$now $ref" ${GIVEN_BRANCHES}; then
      git branch --force -- "\${ref#refs/heads/}" "$id" >&2 || :
    fi
  done | git update-ref --stdin
  printf %s "$1" > ${GIVEN_BRANCHES}`;

// Made aside and moved into place, so that a copy which is there is whole.
const ADD_REPOSITORY = `
  folder=$1 commit=$2 shallow=$3 draft=.git/pitwall-draft
  rm -rf "$draft" "$folder"
  git init --quiet --object-format="$( ((\${#commit} > 40)) && echo sha256 || echo sha1 )" "$draft"
  (
    cd "$draft"
    if [[ $shallow ]]; then printf %s "$shallow" > .git/shallow; fi
    git index-pack --stdin > /dev/null
    git checkout --quiet --detach "$commit"
    find . -name .git -prune -o -type f -exec chmod a-w {} +
    git update-index -q --refresh || :
  )
  mkdir -p ${REPOSITORIES_FOLDER}
  mv "$draft" "$folder"`;

const SET_TAGS = `git index-pack --stdin > /dev/null; printf %s "$1" > .git/packed-refs`;

interface Clone {
  head: string;
  /** The commit whose files replace the workspace's. Null keeps the files and only restores the history. */
  files: string | null;
  branch: string;
  identity: Identity;
}

/** Clones the project into the workspace, with the tags, submodules and LFS files that the store has. */
export async function cloneInto(control: Control, store: Store, clone: Clone): Promise<void> {
  const { head, files } = clone;
  await cloneAt(".", control, store, clone);
  await sendReadableFiles(control, store, files ?? head);

  const submodules = files === null ? [] : await storedSubmodules(store, files);
  if (submodules.length === 0) return;
  for (const { path: folder, commit } of submodules)
    await cloneAt(folder, control, store, { ...clone, head: commit, files: commit });
  const args = [".", ...submodules.map((submodule) => submodule.path)];
  await runInWorkspace(control, "register submodules", REGISTER_SUBMODULES, { args });
}

/** Moves an unused workspace to a later commit and another branch. Ignored files stay. */
export async function moveClone(
  control: Control,
  store: Store,
  { from, head, oldBranch, branch, identity }: Omit<Clone, "files"> & { from: string; oldBranch: string },
): Promise<void> {
  const script = `
    git index-pack --stdin > /dev/null
    git config user.name "$4"
    git config user.email "$5"
    git checkout --quiet -b "$2" "$1"
    git branch --quiet -D "$3"
    grep -s ' refs/tags/' .git/packed-refs || :`;
  const args = [head, branch, oldBranch, identity.name, identity.email];
  let held = "";
  const [tags] = await Promise.all([
    storedTags(store, head),
    sendPack(store, [head, `^${from}`], async (input) => {
      held = await runInWorkspace(control, "update the workspace", script, { args, input });
    }),
  ]);
  // Packing tags walks their history, so they are only sent when they have changed.
  const refs = packedRefs(tags);
  if (!isDeepStrictEqual(new Set(held.split("\n")), new Set(refs.trim().split("\n"))))
    await sendPack(store, [head, ...tags.map(({ id }) => id), `^${head}`], (input) =>
      runInWorkspace(control, "update the tags", SET_TAGS, { args: [refs], input }),
    );
  await sendReadableFiles(control, store, head);
}

/** Moves the clone's HEAD to a commit that the engine made of its files. */
export async function adoptCommit(
  control: Control,
  store: Store,
  commit: string,
  known: string,
): Promise<void> {
  const script = `git index-pack --stdin > /dev/null; ${SUPERSEDE_HEAD}; git reset --quiet "$1"`;
  await sendPack(store, [commit, `^${known}`], (input) =>
    runInWorkspace(control, "update the workspace", script, { args: [commit], input }),
  );
  await sendReadableFiles(control, store, commit);
}

/** Makes the workspace's files those of a checkpoint, and its HEAD the checkpoint's parent. Ignored files stay. */
export async function restoreFiles(
  control: Control,
  store: Store,
  checkpoint: string,
  known: string,
): Promise<void> {
  const shared = await sharedCommits(control, store, known);
  await sendPack(store, [checkpoint, ...shared.map((commit) => `^${commit}`)], (pack) =>
    runInWorkspace(control, "restore the workspace", RESTORE, {
      args: [checkpoint, store.shallowCommits],
      input: pack,
    }),
  );
  await sendReadableFiles(control, store, checkpoint);
}

/** Gives the clone these branches of the store's, in place of those that it was given before. */
export async function sendBranches(
  control: Control,
  store: Store,
  branches: Branch[],
  base: string,
): Promise<void> {
  if (branches.length === 0) return;
  const refs = packedRefs(branches);
  const { stdout: given } = await control.run(`cat ${GIVEN_BRANCHES}`);
  if (given.toString() === refs) return;
  const shared = await sharedCommits(control, store, base);
  await sendPack(store, [...branches.map(({ id }) => id), ...shared.map((commit) => `^${commit}`)], (input) =>
    runInWorkspace(control, "add the branches", ADD_BRANCHES, { args: [refs, store.shallowCommits], input }),
  );
}

/** Gives the workspace a copy of another repository's commit, unless it has one. */
export async function sendRepository(control: Control, store: Store, repository: Repository): Promise<void> {
  const { name, root, commit } = repository;
  const folder = `${REPOSITORIES_FOLDER}/${name}`;
  if ((await control.run(`[[ -d $1/.git ]]`, { args: [folder] })).exitCode === 0) return;
  const shallow = await historyLimit(repository);
  const revisions = [...(shallow.match(/\w+/g) ?? []).map((id) => `--shallow ${id}`), commit];
  const send = (input: ControlOptions["input"]): Promise<string> =>
    runInWorkspace(control, `copy ${name}`, ADD_REPOSITORY, { args: [folder, commit, shallow], input });
  await sendPack(store, revisions, send, new Git(root));
}

async function cloneAt(folder: string, control: Control, store: Store, clone: Clone): Promise<void> {
  const { head, files, branch, identity } = clone;
  const tags = await storedTags(store, head);
  const contents = [store.shallowCommits, packedRefs(tags), LOCAL_EXCLUDES.join("\n")];
  const args = [folder, head, files ?? "", branch, identity.name, identity.email, ...contents];
  await sendPack(store, [files ?? head, ...tags.map(({ id }) => id)], (input) =>
    runInWorkspace(control, "clone the project", CLONE, { args, input }),
  );
}

/** The commits that both the workspace and the store have. After a sync the workspace lacks the base, so it is asked. */
async function sharedCommits(control: Control, store: Store, known: string): Promise<string[]> {
  const claimed = await runInWorkspace(control, "read the workspace's history", COMMITS_HELD, {
    args: [known],
  });
  const input = (claimed.match(/^[0-9a-f]{40,64}$/gm) ?? []).join("\n");
  const listed = await store.run(["cat-file", "--batch-check=%(objectname) %(objecttype)"], { input });
  return listed.match(/^\w+(?= commit$)/gm) ?? [];
}

function packedRefs(tags: Tag[]): string {
  return tags.map(({ id, ref }) => `${id} ${ref}\n`).join("");
}

function sendPack(
  store: Store,
  revisions: string[],
  send: (input: ControlOptions["input"]) => Promise<unknown>,
  from: Git = store,
): Promise<void> {
  return store.withScratchFile(async (file) => {
    const args = ["pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset"];
    await from.run(args, { input: `${revisions.join("\n")}\n`, env: NO_LAZY_FETCH, files: { output: file } });
    await sendFile(file, send);
  });
}
