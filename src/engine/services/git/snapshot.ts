// Makes a commit of a workspace's files, and copies it into the store as a pack, which is checked there.
// The agent's index and refs are left alone.
import { createWriteStream } from "node:fs";
import { finished } from "node:stream/promises";
import { CommitId } from "../../../protocol/values.ts";
import { type Control, WORKSPACE_PATH } from "../../../sandbox/sandbox.ts";
import { NEVER_COMMITTED, runInWorkspace, WorkspaceGitFailure } from "./sandbox-git.ts";
import type { Store } from "./store.ts";

const MAX_PACK_BYTES = 1024 ** 3;
const MAX_EDITED_FILES = 200;

/** A path that git would spell otherwise, or a file that decides how it treats others. */
const NEEDS_SCAN = /(^|\/)(\.{0,2}|\.git(ignore|attributes|modules)?)(\/|$)|["\\\p{Cc}]/iu;

/** The copies of the agent's index. None is synced to disk, so a new sandbox removes them. */
export const INDEX_COPIES = ".git/pitwall-index*";

const BEGIN = `
  [[ -d .git ]] || exit 0
  base=$1 previous=$2
  shift 2
  if ! parent=$(git rev-parse --quiet --verify HEAD 2> /dev/null); then
    git rev-parse --git-dir > /dev/null 2>&1 || exit 0
    parent=$base
  fi
  export GIT_INDEX_FILE=$PWD/.git/pitwall-index
  rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
  last=$(git cat-file commit "$previous" 2> /dev/null || :)`;

const COMMIT = `
  if [[ $last == "tree $tree"$'\\n'"parent $parent"$'\\nauthor pitwall '*$'\\n\\n'"\${message%$'\\n'}" ]]; then echo "$previous"
  else git -c user.name=pitwall -c user.email=pitwall@localhost commit-tree "$tree" -p "$parent" -m "$message"; fi`;

// git reads each file that is as new as the index, which after a clone is much of the project, until the index is
// refreshed. So an index that has not changed between two snapshots gets a refreshed copy, for the later ones.
const COPY_INDEX = `
  seen=$GIT_INDEX_FILE-seen refreshed=$GIT_INDEX_FILE-refreshed
  if ! cmp -s .git/index "$seen"; then
    rm -f "$refreshed"
    cp -p .git/index "$seen"
  elif [[ ! -f $refreshed ]]; then
    cp -p "$seen" "$GIT_INDEX_FILE"
    git update-index -q --unmerged --ignore-submodules --refresh --force-write-index > /dev/null || :
    mv "$GIT_INDEX_FILE" "$refreshed"
  fi
  if [[ -f $refreshed ]]; then cp -p "$refreshed" "$GIT_INDEX_FILE"; else cp -p "$seen" "$GIT_INDEX_FILE"; fi`;

const SCAN = `${BEGIN}
  if [[ -f .git/index ]]; then ${COPY_INDEX}; fi
  git add --all

  if [[ -s ${NEVER_COMMITTED} ]]; then
    while IFS= read -rd '' file; do set -- "$@" ":(literal)$file"; done < ${NEVER_COMMITTED}
    git reset --quiet "$base" -- "$@"
    # Drop the agent's commits if one of them holds such a file. The tree still has their other changes.
    if [[ $(git rev-list -1 --full-history "$parent" "^$base" -- "$@") ]]; then parent=$base; fi
  fi

  message=$'Checkpoint\\n'
  if [[ -f .gitmodules ]]; then
    changed() (
      unset GIT_INDEX_FILE
      cd "./$1" 2> /dev/null || return 0
      if [[ -e .git ]]; then git status --porcelain --ignore-submodules=none; else ls -A; fi
    )
    message+=$(git ls-files --stage -z | while IFS= read -rd '' entry; do
      folder=\${entry#*$'\\t'}
      if [[ $entry == 160000* && $(changed "$folder") ]]; then printf '\\nChanged-Submodule: %s' "$folder"; fi
    done)
  fi
  tree=$(git write-tree)
  ${COMMIT}`;

// An index of these files alone has git apply its filters and ignore rules as in a scan, and fast-import rewrites only
// the trees above them. It prints nothing where a scan might find otherwise, as on a disk that ignores case.
const EDITS = `${BEGIN}
  [[ $last == "tree "*$'\\n'"parent $parent"$'\\nauthor pitwall '* && ! -e .GIT ]] || exit 0
  export GIT_LITERAL_PATHSPECS=1 GIT_NO_REPLACE_OBJECTS=1
  folders=()
  for file; do
    [[ -f $file && ! -L $file ]] || exit 0
    if [[ -s ${NEVER_COMMITTED} ]] && grep -qzxF -- "$file" ${NEVER_COMMITTED}; then exit 0; fi
    while [[ $file == */* ]]; do
      file=\${file%/*}
      [[ ! -L $file && ! -e $file/.git ]] || exit 0
      folders+=("$file")
    done
  done
  entries=$(git ls-tree "$previous" -- "$@")
  mapfile -t known < <(printf %s "$entries")
  # A new file may be in the folder of a submodule that is not checked out.
  if ((\${#known[@]} < $# && \${#folders[@]})); then
    listed=$(git -c core.quotePath=false ls-tree -d "$previous" -- "\${folders[@]}")$'\\n'
    for folder in "\${folders[@]}"; do
      if [[ $listed =~ " commit "[0-9a-f]+$'\\t'"$folder"$'\\n' ]]; then exit 0; fi
    done
  fi

  if [[ $entries ]]; then git update-index --index-info <<< "$entries"; fi
  git add -- "$@"
  tree=$({
    printf 'commit refs/pitwall-edits\\ncommitter pitwall <pitwall@localhost> 0 +0000\\ndata 0\\nfrom %s\\n' "$previous"
    git ls-files --stage -z | while IFS= read -rd '' entry; do echo "M \${entry%% 0$'\\t'*} \${entry#*$'\\t'}"; done
    printf 'ls ""\\n\\nreset refs/pitwall-edits\\n'
  } | git fast-import --quiet)
  tree=\${tree#040000 tree } tree=\${tree%$'\\t'*} message=\${last#*$'\\n\\n'}
  ${COMMIT}`;

// While HEAD stays, the store lacks only what differs from the previous snapshot. Otherwise it gets the history too.
const PACK = `
  export GIT_NO_REPLACE_OBJECTS=1
  commit=$1 previous=$2
  shift 2
  ids=($(git rev-parse "$commit^{tree}" "$commit^" "$previous^" 2> /dev/null || :))
  if [[ $previous && \${ids[1]} == "\${ids[2]}" ]]; then
    {
      printf '%s\\n' "$commit" "\${ids[0]}"
      git diff-tree -r -t --diff-filter=d "$previous" "$commit" |
        LC_ALL=C sed -e '/^:[0-7]* 160000 /d' -e 's/^[^ ]* [^ ]* [^ ]* \\([0-9a-f]*\\) .*/\\1/'
    } | git pack-objects --quiet --stdout
  else
    { echo "$commit"; for known; do if git cat-file -e "$known" 2> /dev/null; then echo "^$known"; fi; done; } |
      git pack-objects --quiet --revs --stdout
  fi`;

/** Commits that the store has. */
export interface Known {
  base: string;
  head: string | null;
  /** The previous snapshot. */
  checkpoint: string | null;
}

/**
 * Copies the workspace's files into the store, as a commit on top of its HEAD. With `edited`, the caller knows that
 * no other file has changed since the previous snapshot. Null means that the workspace has lost its `.git`.
 */
export async function fetchSnapshot(
  control: Control,
  store: Store,
  { base, head, checkpoint }: Known,
  edited?: string[],
): Promise<string | null> {
  const args = [base, checkpoint ?? ""];
  const printed =
    (edited && (await commitEdits(control, args, edited))) ??
    (await runInWorkspace(control, "commit the workspace", SCAN, { args }));
  if (printed === "") return null;
  const commit = CommitId.parse(printed);
  if (commit === checkpoint) return commit;
  await store.withScratchFile(async (file) => {
    // `finished` reports the error. Without a listener until then, it would crash the engine.
    const output = createWriteStream(file).on("error", () => undefined);
    try {
      await runInWorkspace(control, "copy the work out", PACK, {
        args: [commit, checkpoint ?? "", ...[base, head, checkpoint].filter((known) => known !== null)],
        output,
        maxOutputBytes: MAX_PACK_BYTES,
      });
    } finally {
      await finished(output.end());
    }
    await store.run(["index-pack", "--stdin", "--strict"], { files: { input: file } });
  });
  return commit;
}

/** Null when it takes a scan. */
async function commitEdits(control: Control, args: string[], edited: string[]): Promise<string | null> {
  const files = edited.map((file) => file.replace(new RegExp(`^(${WORKSPACE_PATH}|\\.)/`), ""));
  if (files.length === 0 || files.length > MAX_EDITED_FILES || files.some((file) => NEEDS_SCAN.test(file)))
    return null;
  try {
    return (await runInWorkspace(control, "commit the edits", EDITS, { args: [...args, ...files] })) || null;
  } catch (error) {
    // git refuses to add an ignored file, for one.
    if (error instanceof WorkspaceGitFailure) return null;
    throw error;
  }
}
