import type { AttemptView } from "../../protocol/attempts.ts";
import { attemptCells } from "../../protocol/present/attempts.ts";
import { tableLines } from "../../protocol/text.ts";
import { dim, safeLine, truncate, widthOf } from "../text/lines.ts";
import { subtaskMark } from "./status.ts";

/** The columns that give way in a narrow table, the first first. */
const SPARE_COLUMNS = ["findings", "cost", "size", "model", "its new tests", "agent", "others' tests"];

/** A heading, and a row for each attempt. */
export function attemptRows(attempts: AttemptView[], width: number): string[] {
  let cells = attemptCells(attempts).map((row) => row.map(safeLine));
  for (const name of SPARE_COLUMNS) {
    if (tableLines(cells).every((line) => widthOf(line) <= width - 2)) break;
    const column = cells[0]?.indexOf(name);
    cells = cells.map((row) => row.filter((_, at) => at !== column));
  }
  const [heading = "", ...lines] = tableLines(cells);
  const rows = attempts.map(({ state }, at) => `${subtaskMark(state)} ${lines[at] ?? ""}`);
  return [dim(`  ${heading}`), ...rows].map((row) => truncate(row, width));
}
