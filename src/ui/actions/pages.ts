import { remembered } from "../content/memo.ts";
import { type Block } from "../sheets/sheet.ts";
import type { Cockpit } from "../store.ts";
import { paragraph } from "../text/lines.ts";
import { openForm } from "./forms.ts";
import { showPage, tell } from "./report.ts";

/** A part of a report: raw lines, and what Enter does on them. */
export interface Item extends Pick<Block, "action"> {
  lines: string[];
}

const blocksOf = remembered((items: Item[], width) =>
  items.map(({ lines, action }, index): Block => {
    const text = lines.join("\n");
    return { key: String(index), rows: paragraph(text, width), text, action, landmark: true };
  }),
);

export function showItems(cockpit: Cockpit, title: string, items: Item[], notices: string[] = []): void {
  const shown = items.length > 0 ? items : [{ lines: ["Nothing was found."] }];
  showPage(cockpit, title, (width) => blocksOf(shown, width));
  if (notices.length > 0) tell(cockpit, "notice", notices.join("\n"));
}

/** Asks for one thing. */
export function prompt(
  cockpit: Cockpit,
  { title, label, placeholder }: Record<"title" | "label" | "placeholder", string>,
  use: (answer: string) => Promise<void>,
): void {
  openForm(cockpit, {
    id: title,
    title,
    fields: () => [{ name: "answer", label, initial: "", placeholder }],
    submit: ({ answer = "" }) => use(answer.trim()),
  });
}
