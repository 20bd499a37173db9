import { MAX_PATCHES } from "../../../protocol/commands/diff.ts";
import { type ChangedFile, changedFiles } from "../../../protocol/present/diff.ts";
import { printable } from "../../../protocol/text.ts";
import { bytesOf } from "../../base/fit.ts";
import { startOfChanges } from "../../services/git/base.ts";
import { fileStats } from "../../services/git/diffstat.ts";
import { filePatches } from "../../services/git/patch.ts";
import { type Block, tagged } from "../../services/model/messages.ts";
import { fileList } from "../../services/prompts.ts";
import type { Job } from "../../tasks/job.ts";
import type { ShownDiff } from "../../tasks/review/comments.ts";

// What the second agent is given: the person's words and the diff, and nothing that the first agent said.

export interface Brief {
  blocks: Block[];
  shown: ChangedFile[];
  /** The changed files whose lines are not in the brief, by the cause. */
  locks: string[];
  tooLarge: string[];
}

/** `room` is for the diff, in bytes. */
export async function briefFor(job: Job, diff: ShownDiff, room: number): Promise<Brief> {
  const { store, root, task, memory, secrets } = job;
  const stats = await fileStats(store, diff.old, diff.new, startOfChanges(root));
  // Other generated files can hold code, and the first agent may have chosen their names.
  const code = stats.filter(({ generated }) => generated !== "lock file");
  // Generated files last, and smallest first, so that one huge file does not crowd out the rest.
  const wanted = code
    .toSorted(
      (a, b) =>
        Number(a.generated !== null) - Number(b.generated !== null) ||
        a.added + a.removed - b.added - b.removed,
    )
    .slice(0, MAX_PATCHES);
  const texts = new Map<ChangedFile, string>();
  for (const patch of await filePatches(store, diff.old, diff.new, wanted))
    for (const file of changedFiles(patch ?? "")) {
      const text = secrets.mask(numbered(file));
      if (bytesOf(text) > room) continue;
      room -= bytesOf(text);
      texts.set(file, text);
    }

  const shown = [...texts.keys()].sort((a, b) => a.path.localeCompare(b.path));
  const paths = new Set(shown.map(({ path }) => path));
  const locks = stats.filter(({ generated }) => generated === "lock file").map(({ path }) => path);
  const tooLarge = code.map(({ path }) => path).filter((path) => !paths.has(path));
  const { goal, instructions } = await memory.refresh(task, store);
  const parts = [
    "The diff. Each line has its sign and its number: in the old file after -, and otherwise in the new.",
    ...shown.map((file) => texts.get(file)),
    locks.length > 0 && `These lock files changed too, and are left out:\n${fileList(locks)}`,
    tooLarge.length > 0 &&
      `These changed too, and are left out for lack of room. Read those that matter:\n${fileList(tooLarge)}`,
  ];
  const blocks = [
    ...tagged("goal", goal),
    ...instructions.flatMap((text) => tagged("instruction", text)),
    ...tagged("pitwall", parts.filter(Boolean).join("\n\n")),
  ];
  return { blocks, shown, locks, tooLarge };
}

function numbered({ path, note, hunks }: ChangedFile): string {
  const rows = hunks.map(({ lines }) =>
    lines.map(({ sign, number, text }) => `${sign}${number ?? ""}\t${text}`),
  );
  const heading = `File ${printable(path).replaceAll("\n", "\\n")} ${note}`.trim();
  return [heading, rows.map((hunk) => hunk.join("\n")).join("\n⋮\n")].join("\n").trimEnd();
}
