import { plural, printable } from "../../protocol/text.ts";
import { frontSheet, updateReader } from "../sheets/front.ts";
import { markedRange, placed, spotAt, viewport } from "../sheets/sheet.ts";
import { type Cockpit, momentOf } from "../store.ts";
import { hint } from "./report.ts";

export function toggleMark(cockpit: Cockpit): void {
  const sheet = frontSheet(momentOf(cockpit));
  if (sheet)
    updateReader(cockpit, { mark: sheet.reader.mark ? null : spotAt(sheet.blocks, viewport(sheet).cursor) });
}

/** Copies whole blocks, as they were written and not as they are wrapped. */
export function copy(cockpit: Cockpit): void {
  const sheet = frontSheet(momentOf(cockpit));
  if (!sheet) return;
  const { from, to } = markedRange(sheet);
  const blocks = placed(sheet.blocks)
    .filter(({ block, start }) => start <= to && start + block.rows.length > from)
    .map(({ block }) => block);
  const texts = blocks.map((block) => (blocks.length === 1 ? (block.standsFor ?? block.text) : block.text));
  // It may be pasted into a terminal next.
  const text = printable(texts.join("\n").replaceAll("\r\n", "\n"));
  cockpit.host.copy(text);
  updateReader(cockpit, { mark: null });
  hint(cockpit, `Copied ${plural(text.trimEnd().split("\n").length, "line")}.`);
}
