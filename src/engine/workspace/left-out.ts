import path from "node:path";
import { someOf } from "../../protocol/text.ts";
import type { Control } from "../../sandbox/sandbox.ts";
import { REPOSITORIES_FOLDER } from "../services/git/other-repositories.ts";
import { NEVER_COMMITTED, runInWorkspace } from "../services/git/sandbox-git.ts";
import { GIVEN_BRANCHES, SUPERSEDED } from "../services/git/transfer.ts";
import type { TaskHandle } from "./task-handle.ts";

// Work that is in a workspace and not in its checkpoint, so that it would neither land nor outlive the workspace.

/** Files that are older than this came with the clone or the set-up. */
const SET_UP_STAMP = ".git/pitwall-copy";
const MAX_IGNORED_FILES = 20_000;

/**
 * Prints a kind and a name for each find. Commits count only if the files lack their changes. It does without
 * `grep -z` and `head -z`, which macOS and BusyBox may lack.
 */
const FIND = `
  set +e +o pipefail
  nothing=$(git hash-object -t tree /dev/null)
  known=$(echo HEAD "$1"; cut -d ' ' -f 1 ${SUPERSEDED} ${GIVEN_BRANCHES} 2> /dev/null)
  found() { printf '%s\\0%s\\0' "$1" "$2"; }
  lacks() { ! git diff --quiet "$1" "$2" && ! git diff-tree -p --binary "$1" "$2" | git apply --reverse --check 2> /dev/null; }
  beside() { [[ $(git rev-list --ignore-missing -1 "$1" --not $known) ]] && lacks "$(git merge-base "$1" HEAD || echo "$nothing")" "$1"; }
  described() { git log -1 --format='%h (%s)' "$1"; }

  for ref in $(git for-each-ref --no-merged=HEAD --format='%(refname)'); do
    [[ $ref != refs/stash && $ref != refs/remotes/* ]] && beside "$ref" && found ref "$ref"
  done
  for stash in $(git stash list --format=%gd); do
    if lacks "$stash^" "$stash" || { git rev-parse -q --verify "$stash^3" > /dev/null && lacks "$nothing" "$stash^3"; }; then
      found stash "$stash"
    fi
  done
  moves=$(git reflog --format='%H %gs') left=
  [[ $moves == *' checkout: '* ]] && left=$(sed -nE 's/^[0-9a-f]+ checkout: moving from ([0-9a-f]{40,64}) to .*/\\1/p' <<< "$moves")
  # A rebase or a pull leaves a detached HEAD too, and logs no checkout.
  [[ $moves == *' rebase'* || $moves == *' pull'* ]] &&
    left+=" $(awk '$2 ~ /^commit/ && after ~ /^(rebase|pull)/ { print $1 } { after = $2 }' <<< "$moves" |
      grep -vxFf <(git log -g --branches --format=%H))"
  while read -r key value; do
    if [[ $key == HEAD ]]; then left+=" $value"; fi
    if [[ $key == worktree && ! $value -ef . && $(git -C "$value" status --porcelain 2> /dev/null) ]]; then found worktree "$value"; fi
  done < <(git worktree list --porcelain)
  for commit in $(git rev-list --ignore-missing --no-walk $left 2> /dev/null); do
    [[ $(git for-each-ref --count=1 --contains "$commit") ]] || ! beside "$commit" || found detached "$(described "$commit")"
  done

  for copy in ${REPOSITORIES_FOLDER}/*; do
    [[ -d $copy/.git && $(git -C "$copy" status --porcelain) ]] && found repository "$copy"
  done

  git ls-files -v | grep -q '^[[:lower:]S]' && git ls-files -v -s -z | while IFS= read -rd '' entry; do
    [[ $entry == [[:lower:]S]* ]] || continue
    file=\${entry#*$'\\t'}
    if [[ -f $file && ! -L $file ]]; then [[ $entry == *" $(git hash-object -- "$file") "* ]] || found hidden "$file"
    elif [[ $entry == h* && ! -e $file && ! -L $file ]]; then found hidden "$file"; fi
  done

  mapfile -td '' given 2> /dev/null < ${NEVER_COMMITTED}
  is_given() { local file; for file in "\${given[@]}"; do [[ $file == "$1" ]] && return; done; false; }
  newer=; [[ -f ${SET_UP_STAMP} ]] && newer='-cnewer ${SET_UP_STAMP}'
  git ls-files -z --others --ignored --exclude-standard --directory | while IFS= read -rd '' entry; do
    [[ -f $entry/pyvenv.cfg || -f $entry/CACHEDIR.TAG ]] || is_given "$entry" || printf './%s\\0' "\${entry%/}"
  done | xargs -0 -r sh -c 'find "$@" \\( -name node_modules -o -name __pycache__ -o -name .git \\) -prune -o -type f $0 -exec printf "ignored\\\\0%s\\\\0" {} +' "$newer" |
    LC_ALL=C tr '\\0\\n' '\\n\\0' | head -n ${2 * MAX_IGNORED_FILES} | LC_ALL=C tr '\\0\\n' '\\n\\0'
  exit 0`;

const DESCRIPTIONS: Partial<Record<string, (name: string) => string>> = {
  stash: (name) => `a stash (${name})`,
  ref: (name) =>
    `commits on ${name.replace(/^refs\/heads\//, "the branch ").replace(/^refs\/tags\//, "the tag ")}`,
  detached: (name) => `the commit ${name}, left on a detached HEAD`,
  repository: (name) => `changes in ${name}, which is only there to read`,
  worktree: (name) => `changes in the worktree ${name}`,
};

/** The words of a shell command that may name a file which it writes. */
const WRITING = />>?\s*[^\s;&|)]+|\b(?:tee|touch|cp|mv)\s[^;&|\n]*|\b(?:open|Path|writeFile\w*)\([^,)]*/g;
/** A name without an extension is nearly always a program or raw data. */
const SCRATCH = /(^|\/)[^./]+$|\.(log|tmp|pid|out|bak|orig|sw.)$|(^|\/)(tmp|logs?|\.\w*cache)\//;
const BUILT =
  /(^|\/)(\.[^/]+|gen|generated|[^/]+\.egg-info)\/|_pb2|_version\.|\.(pb|gen|min|d)\.|\.(o|a|d|so|dylib|class|jar|py[cd]|map|gcda|gcno|db|sqlite3?|tsbuildinfo|test)$/;
/** Output where they are at the top of a package. Further down, a folder of such a name may be source. */
const OUTPUT_FOLDER =
  /(^|\/)(dist|_?build[\w-]*|out|target|obj|coverage|htmlcov|_?site|vendor|(test-)?(reports?|results))\//;
const MANIFEST =
  /^(package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle.*|CMakeLists\.txt|Makefile)$/;

const SOURCE =
  /\.([cm]?[jt]sx?|vue|svelte|py|go|rs|rb|php|pl|t|java|kt|scala|swift|cs|c|cc|cpp|cxx|h|hpp|exs?|lua|(ba)?sh|bats)$/;

interface LeftOut {
  /** Each in a few words, such as "a stash (stash@{0})". */
  inGit: string[];
  /** Files that somebody wrote and git ignores. What builds and tests leave behind is not among them. */
  ignored: string[];
}

/** Call it once the set-up has run, so that its files do not count as somebody's work. `written` still do. */
export async function markSetupDone(control: Control, written: string[]): Promise<void> {
  const keep = written.length > 0 ? "sleep 0.02; xargs -0 touch -c" : "";
  const input = Buffer.from(written.map((file) => `./${file}\0`).join(""));
  await control.run(`touch -c ${SET_UP_STAMP}; ${keep}`, { input });
}

export async function findLeftOut(
  handle: TaskHandle,
  control: Control,
  checkpoint: string,
): Promise<LeftOut> {
  const args = [handle.task.base.commit];
  const printed = await runInWorkspace(control, "look through the workspace", FIND, { args });
  const finds = [...printed.matchAll(/([^\0]+)\0([^\0]+)\0/g)];
  const named = (wanted: string): string[] =>
    finds.flatMap(([, kind, name = ""]) => (kind === wanted ? path.posix.normalize(name) : []));
  const hidden = named("hidden");
  return {
    inGit: [
      ...finds.flatMap(([, kind = "", name = ""]) => DESCRIPTIONS[kind]?.(name) ?? []),
      ...(hidden.length > 0 ? [`changes to ${someOf(hidden)} under assume-unchanged or skip-worktree`] : []),
    ],
    ignored: await writtenByHand(handle, [...new Set(named("ignored"))].sort(), checkpoint),
  };
}

export function describeLeftOut({ inGit, ignored }: LeftOut): string[] {
  return [...inGit, ...(ignored.length > 0 ? [`files that git ignores (${someOf(ignored)})`] : [])];
}

/** Those that the agent's calls name, and others that do not look like a build's output. */
async function writtenByHand(handle: TaskHandle, files: string[], checkpoint: string): Promise<string[]> {
  if (files.length === 0) return [];
  const { written, mentioned } = pathsInCalls(handle);
  const tracked = (await handle.store.list(["ls-tree", "-r", "-z", "--name-only", checkpoint])).map((file) =>
    path.posix.parse(file),
  );
  const stems = new Set(tracked.map(({ name }) => name));
  const siblings = new Set(tracked.map(({ dir, name }) => `${dir}/${name}`));
  const folders = new Set(tracked.map(({ dir }) => dir));
  const packages = new Set(["", ...tracked.flatMap(({ dir, base }) => (MANIFEST.test(base) ? dir : []))]);

  function isOriginal(file: string): boolean {
    const { dir, name } = path.posix.parse(file);
    if (BUILT.test(file) || siblings.has(`${dir}/${name}`)) return false;
    let home = dir;
    while (home !== "" && !folders.has(home)) home = path.posix.parse(home).dir;
    if (!packages.has(home)) return true;
    // At the top of a package, `lib/a.js` may well be built from `src/a.ts`.
    return !OUTPUT_FOLDER.test(file) && !stems.has(name) && (dir !== home || isSourceFile(file));
  }
  return files.filter(
    (file) => written.has(file) || (!SCRATCH.test(file) && (mentioned.has(file) || isOriginal(file))),
  );
}

/** What `write` and `edit` were given, and what shell commands may have written, in any folder that they entered. */
function pathsInCalls({ journal, task }: TaskHandle): { written: Set<string>; mentioned: Set<string> } {
  const relative = (...parts: string[]): string => path.posix.join(...parts).replace(/^\/workspace\//, "");
  const [written, mentioned] = [new Set<string>(), new Set<string>()];
  for (const { name, summary } of journal.eventsOfType(task.id, "tool.started")) {
    if (name === "write" || name === "edit") written.add(relative(summary.slice(name.length + 1)));
    if (name !== "bash") continue;
    const folders = [".", ...Array.from(summary.matchAll(/\bcd ([^\s;&|)]+)/g), ([, folder = ""]) => folder)];
    const words = summary.match(WRITING)?.flatMap((part) => part.split(/[\s>("']+/)) ?? [];
    for (const word of words) for (const folder of folders) mentioned.add(relative(folder, word));
  }
  return { written, mentioned };
}

export const isSourceFile = (file: string): boolean => SOURCE.test(file);
