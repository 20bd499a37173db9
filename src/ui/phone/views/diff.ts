import { omittedNotice } from "../../../protocol/present/diff.ts";
import { executionOf } from "../../../protocol/state.ts";
import { arrange, h } from "../dom.ts";
import { loader } from "../load.ts";
import type { View } from "../store.ts";

/** Files open by themselves until this many lines are on screen. The others are drawn when tapped. */
const LINES_OPENED = 1000;

export function diffView(task: string): View {
  const element = h("div", "scroll stack", h("p", "empty", "Loading…"));
  let files = new Map<string, HTMLElement>();
  const load = loader(async (client) => {
    const { patch, omitted, task: alias } = await client.request("task.diff", { task });
    let total = 0;
    const sections = patch.split(/^(?=diff --git )/m).filter(Boolean);
    files = new Map(
      sections.map((section) => {
        const lines = section.replace(/\r?\n$/, "").split(/\r?\n/);
        total += lines.length;
        return [section, files.get(section) ?? fileOf(lines, total <= LINES_OPENED)];
      }),
    );
    const notice = omitted ? omittedNotice(alias, omitted) : files.size === 0 && "No changes yet.";
    arrange(element, [...(notice ? [h("p", "empty", notice)] : []), ...files.values()]);
  });
  return {
    element,
    update({ engine, client }) {
      const shown = engine.tasks[task];
      if (shown) load(client, [shown.state, shown.head, executionOf(engine, shown)?.checkpoint].join());
    },
  };
}

function fileOf(lines: string[], open: boolean): HTMLElement {
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const [header, hunks] = firstHunk < 0 ? [lines, []] : [lines.slice(0, firstHunk), lines.slice(firstHunk)];
  // What the header says besides the file's name, such as a new mode or a rename, is part of the change.
  const facts = header.filter((line) => !/^(diff --git|index|---|\+\+\+|new file mode 100644$)/.test(line));
  const count = (sign: string): string => `${sign}${hunks.filter((line) => line.startsWith(sign)).length}`;
  const body = h("div", "patch");
  const summary = h(
    "summary",
    {},
    h("code", {}, nameIn(header)),
    h("span", "added", count("+")),
    h("span", "removed", count("-")),
  );
  const file = h("details", { className: "card file", open }, summary, body);
  const draw = (): void => {
    if (file.open && !body.hasChildNodes())
      for (const line of [...facts, ...hunks]) body.append(changeRow(line));
  };
  file.addEventListener("toggle", draw);
  draw();
  return file;
}

function nameIn(header: string[]): string {
  const named = header
    .map((line) => /^(?:rename to |\+\+\+ b\/|--- a\/)(.*?)\t?$/.exec(line)?.[1])
    .findLast(Boolean);
  const both = header[0]?.replace("diff --git ", "") ?? "";
  return named ?? /^("?)a\/(.*)\1 \1b\/\2\1$/.exec(both)?.[2] ?? both;
}

export function changeRow(line: string): HTMLElement {
  return h("div", { "+": "added", "-": "removed", "@": "hunk" }[line.charAt(0)] ?? "", line);
}
