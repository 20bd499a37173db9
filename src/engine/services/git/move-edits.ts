// Carries the person's uncommitted edits over into a move's new files and index, outside the working tree. Paths and
// contents are bytes in Latin-1.
import { chmod, lstat, readFile, writeFile } from "node:fs/promises";
import type { Git } from "./git.ts";
import { type Edit, isRegular, type MovePlan, onDisk } from "./move-plan.ts";
import type { MoveRecord } from "./move-record.ts";
import { stageFiles } from "./move-staging.ts";

const MAX_BYTES = 16 * 2 ** 20;
/** `git merge-file` exits with the number of conflicts, up to this. */
const MAX_CONFLICTS = 127;

type Sides = [base: string, ours: string, theirs: string];

/**
 * Merges each edit into its new file, which `stageFiles` has written. Returns the index entries of those that are
 * staged. Throws `MoveBlocked` unless all merge cleanly.
 */
export async function carryEdits(
  repo: Git,
  plan: MovePlan,
  record: MoveRecord,
  env: Record<string, string>,
): Promise<Map<string, string>> {
  const staged = new Map<string, string>();
  if (plan.edits.length === 0) return staged;
  const binary = await markedBinary(repo, plan.edits);

  async function mergeLines({ file, blocked }: Edit, [base, ours, theirs]: Sides): Promise<string> {
    if (binary.has(file) || ![base, ours, theirs].every(isText)) throw blocked;
    const files: string[] = [];
    for (const text of [ours, base, theirs]) {
      const side = `${record.at("side")}-${files.length}`;
      await writeFile(side, text, "latin1");
      files.push(side);
    }
    const { exitCode, stdout, stderr } = await repo.attempt(["merge-file", "-p", ...files], {
      encoding: "latin1",
    });
    if (exitCode === 0) return stdout;
    throw exitCode !== null && exitCode <= MAX_CONFLICTS ? blocked : new Error(stderr);
  }

  for (const edit of plan.edits) {
    const entry = await mergeStaged(repo, edit, (sides) => mergeLines(edit, sides));
    if (entry !== edit.target) staged.set(edit.file, entry);
  }
  await mergeFiles(repo, plan, record, env, mergeLines);
  return staged;
}

/** The index holds files as git stores them, so this merges what `git merge` would. */
async function mergeStaged(
  repo: Git,
  { head, staged, target, blocked }: Edit,
  mergeLines: (sides: Sides) => Promise<string>,
): Promise<string> {
  if (staged === head || staged === target) return target;
  if (!isRegular(head) || !isRegular(staged)) throw blocked;
  const read = async (entry: string): Promise<string> => {
    const { exitCode, stdout, stderr } = await repo.attempt(["cat-file", "blob", blobOf(entry)], {
      encoding: "latin1",
      enough: MAX_BYTES,
    });
    if (exitCode !== 0 && stdout.length <= MAX_BYTES) throw new Error(stderr);
    return stdout;
  };
  const blob =
    oneSided(blobOf, [head, staged, target]) ??
    (await repo.runBytes(
      ["hash-object", "-w", "--no-filters", "--stdin"],
      await mergeLines([await read(head), await read(staged), await read(target)]),
    ));
  return `${oneSided(modeOf, [head, staged, target]) ?? modeOf(target)} ${blob}`;
}

/**
 * Files are merged as they are on disk, after the smudge filters. So an encrypted file merges as its plain text, and
 * what a clean filter would strip, such as a notebook's outputs, stays.
 */
async function mergeFiles(
  repo: Git,
  plan: MovePlan,
  record: MoveRecord,
  env: Record<string, string>,
  mergeLines: (edit: Edit, sides: Sides) => Promise<string>,
): Promise<void> {
  const edits = plan.edits.flatMap((edit) => (edit.unstaged ? [{ ...edit, ...edit.unstaged }] : []));
  const read = async (folder: string, { file, blocked }: Edit): Promise<string> => {
    if ((await lstat(onDisk(folder, file))).size > MAX_BYTES) throw blocked;
    return readFile(onDisk(folder, file), "latin1");
  };
  const flags = { write: "yes", skipWorktree: false, assumeUnchanged: false } as const;
  const byLines = edits.filter(({ base, current, target }) => !oneSided(blobOf, [base, current, target]));
  // First, since the old version of a large binary file may have to be downloaded.
  for (const edit of byLines) if (!isText(await read(repo.folder, edit))) throw edit.blocked;
  const bases = byLines.map(({ file, base }) => ({ file, entry: base, ...flags }));
  await stageFiles(repo, { ...plan, changes: bases }, record.at("base"), env);

  for (const edit of edits) {
    const { file, base, current, target } = edit;
    const next = onDisk(record.at("new"), file);
    const content = oneSided(blobOf, [base, current, target]);
    if (content === blobOf(current)) {
      await writeFile(next, await read(repo.folder, edit), "latin1");
    } else if (content === undefined) {
      const [before, ours, theirs] = [
        await read(record.at("base"), edit),
        await read(repo.folder, edit),
        await read(record.at("new"), edit),
      ];
      await writeFile(next, await mergeLines(edit, withOurLineEnds([before, ours, theirs])), "latin1");
    }
    const { mode } = await lstat(onDisk(repo.folder, file));
    const wanted = oneSided(modeOf, [base, current, target]);
    const isProgram = wanted === "100755";
    const changed = isProgram ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
    await chmod(next, (wanted === modeOf(current) ? mode : changed) & 0o777);
  }
}

/** The merge of one part of three entries. Undefined if both sides changed it, each in its own way. */
function oneSided(partOf: (entry: string) => string, entries: Sides): string | undefined {
  const [base, ours, theirs] = entries.map(partOf);
  if (ours === base) return theirs;
  return theirs === base || theirs === ours ? ours : undefined;
}

/** With `text=auto`, git takes a file with either line end, and an editor may have changed them all. */
function withOurLineEnds([base, ours, theirs]: Sides): Sides {
  const [was, wanted] = [lineEndOf(base), lineEndOf(ours)];
  if (was === null || wanted === null || lineEndOf(theirs) !== was) return [base, ours, theirs];
  return [base.replaceAll(was, wanted), ours, theirs.replaceAll(was, wanted)];
}

/** Null if the text has both kinds, or none. */
function lineEndOf(text: string): string | null {
  const [hasCrlf, hasLf] = [text.includes("\r\n"), /(?<!\r)\n/.test(text)];
  if (hasCrlf === hasLf) return null;
  return hasCrlf ? "\r\n" : "\n";
}

/** The files whose attributes forbid a merge by lines. */
async function markedBinary(repo: Git, edits: Edit[]): Promise<Set<string>> {
  const input = edits.map(({ file }) => `${file}\0`).join("");
  const fields = (await repo.runBytes(["check-attr", "-z", "--stdin", "merge"], input)).split("\0");
  return new Set(
    edits.flatMap(({ file }, n) => (["unset", "binary"].includes(fields[3 * n + 2] ?? "") ? [file] : [])),
  );
}

const isText = (content: string): boolean => content.length <= MAX_BYTES && !content.includes("\0");
const modeOf = (entry: string): string => entry.slice(0, entry.indexOf(" "));
const blobOf = (entry: string): string => entry.slice(entry.indexOf(" ") + 1);
