import type { TaskPreview } from "../../protocol/commands/landing.ts";
import { conflictLines, diffstatLabel, overlapLabel, overlapLines } from "../../protocol/present/overlaps.ts";
import { statusWords } from "../../protocol/present/status.ts";
import { plural } from "../../protocol/text.ts";
import type { CockpitState } from "../state/store.ts";
import { dim, padded, safeLine, styled, truncate, widthOf } from "../text/lines.ts";

// What the landing dialog says above its fields.

const MAX_FILES = 12;
const INDENT = "  ";

/** At most `room` rows, the last of them empty. */
export function landingRows(
  state: CockpitState,
  previews: TaskPreview[],
  width: number,
  room: number,
): string[] {
  const [only] = previews;
  const rows =
    only && previews.length === 1 ? taskRows(state, only, width, room - 1) : queueRows(state, previews);
  const shown = firstOf(rows, room - 1, previews.length > 1 ? "task" : "row");
  return shown.length === 0 ? [] : [...shown.map((row) => truncate(INDENT + row, width)), ""];
}

/** The warnings come before the files, so that a small screen keeps them. */
function taskRows(state: CockpitState, preview: TaskPreview, width: number, room: number): string[] {
  const { task, files } = preview;
  const comparison = state.comparisons[task.uid] ?? { overlaps: [], conflicts: [] };
  const head = [
    `${styled(totalOf(preview), "bold")} ${dim("·")} ${verdictOf(preview)}`,
    ...conflictLines(comparison).map((line) => styled(safeLine(`Conflicts ${line}`), "red")),
    ...task.findings.map((finding) => styled(`! ${safeLine(finding)}`, "yellow")),
    ...overlapLines(comparison).map((line) => dim(safeLine(line))),
  ];
  const listed = files.slice(0, MAX_FILES);
  const pathWidth = Math.min(width - 20, Math.max(...listed.map(({ path }) => widthOf(safeLine(path)))));
  const fileRows = files.map(({ path, added, removed, binary }) => {
    const counts = binary ? dim("binary") : `${styled(`+${added}`, "green")} ${styled(`-${removed}`, "red")}`;
    return `${INDENT}${padded(safeLine(path), pathWidth)}  ${counts}`;
  });
  return [...head, ...firstOf(fileRows, Math.min(MAX_FILES, room - head.length), "file")];
}

function queueRows(state: CockpitState, previews: TaskPreview[]): string[] {
  const column = (cell: (preview: TaskPreview) => string): ((preview: TaskPreview) => string) => {
    const width = Math.max(...previews.map((preview) => widthOf(cell(preview))));
    return (preview) => padded(cell(preview), width);
  };
  const cells = [({ task }: TaskPreview) => styled(task.id, "bold"), totalOf, verdictOf].map(column);
  return previews.map((preview) => {
    const comparison = state.comparisons[preview.task.uid];
    const label = safeLine((comparison && overlapLabel(comparison)) ?? "");
    const { length: findings } = preview.task.findings;
    return [
      ...cells.map((cell) => cell(preview)),
      ...(label ? [styled(label, comparison?.conflicts.length ? "red" : "dim")] : []),
      ...(findings > 0 ? [styled(`! ${plural(findings, "finding")}`, "yellow")] : []),
    ].join("  ");
  });
}

function totalOf({ files }: TaskPreview): string {
  const sum = (side: "added" | "removed"): number => files.reduce((total, file) => total + file[side], 0);
  return diffstatLabel({ files: files.length, added: sum("added"), removed: sum("removed") });
}

function verdictOf({ task }: TaskPreview): string {
  const [status = "", detail = status] = statusWords({ ...task, archived: false });
  return styled(detail, task.verified ? "green" : "yellow");
}

function firstOf(rows: string[], room: number, noun: string): string[] {
  if (rows.length <= room) return rows;
  if (room < 2) return rows.slice(0, Math.max(0, room));
  return [...rows.slice(0, room - 1), dim(`… ${plural(rows.length - room + 1, `more ${noun}`)}`)];
}
