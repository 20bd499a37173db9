import { acceptedLine, changedTestsLines } from "../../protocol/changed-tests.ts";
import { omittedNotice } from "../../protocol/present/diff.ts";
import { executionOf, type Task } from "../../protocol/state.ts";
import { plural, someOf } from "../../protocol/text.ts";
import { confirm } from "../actions/confirm.ts";
import { acknowledge } from "../actions/report.ts";
import { composeComment } from "../actions/work.ts";
import { type ChangedFile, changedFiles, type ChangedLine, hunkRows } from "../content/diff.ts";
import { perObject, remembered } from "../content/memo.ts";
import { frontSheet, updateReader } from "../sheets/front.ts";
import { type Block, cursorAt, lineBlocks, placed } from "../sheets/sheet.ts";
import { type Cockpit, momentOf } from "../store.ts";
import { fit, paragraph, safeLine, spread } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import type { View } from "./view.ts";

const WHILE_AT_WORK_MS = 2000;

/** The last load, so that a file which is unchanged is not laid out again. */
let last: { task: string; files: ChangedFile[] } | undefined;

export const changes: View = {
  name: "Changes",
  async load({ client }, task) {
    const { patch, omitted = [] } = await client.request("task.diff", { task: task.id });
    const files = changedFiles(patch, last?.task === task.id ? last.files : []);
    last = { task: task.id, files };
    const blocks = remembered((all: ChangedFile[], width) =>
      all.length + omitted.length === 0
        ? lineBlocks("none", [`${task.alias} has changed nothing yet.`], width, "dim")
        : [...contents(all, omitted, task.alias, width), ...all.flatMap((file) => fileBlocks(file, width))],
    );
    return (width) => [...changedTestsBlocks(task, width), ...blocks(files, width)];
  },
  // A command, or a person in the shell, changes files without an event.
  staleAfterMs({ store }, task) {
    const execution = executionOf(store.getState().engine, task);
    return execution?.attached || execution?.step?.kind === "tool" ? WHILE_AT_WORK_MS : null;
  },
};

function changedTestsBlocks(task: Task, width: number): Block[] {
  if (!task.changedTests) return [];
  const action = { label: "accept the tests", run: (cockpit: Cockpit) => confirmTests(cockpit, task) };
  const lines = lineBlocks("tests", changedTestsLines(task.changedTests), width, "yellow");
  return [...lines.map((block) => ({ ...block, action })), { key: "tests gap", rows: [""], text: "" }];
}

function confirmTests(cockpit: Cockpit, { id, alias, head, changedTests }: Task): void {
  confirm(cockpit, {
    title: `Accept ${alias}'s changed tests?`,
    text: `Its work is then held to these as they are now: ${someOf(changedTests?.files ?? [])}`,
    async proceed() {
      const outcome = await cockpit.client.request("task.accept", { task: id, commit: head ?? undefined });
      acknowledge(cockpit, outcome, acceptedLine(outcome.task));
    },
  });
}

const signsOf = perObject(({ hunks }: ChangedFile) =>
  hunks.flatMap(({ lines }) => lines.map(({ sign }) => sign)).join(""),
);

function tally(files: ChangedFile[]): string {
  const signs = files.map(signsOf).join("");
  const count = (sign: string): string => sign + String(signs.split(sign).length - 1);
  return `${styled(count("+"), "green")} ${styled(count("-"), "red")}`;
}

function contents(files: ChangedFile[], omitted: string[], alias: string, width: number): Block[] {
  const isWhole = omitted.length === 0;
  const summary = `${plural(files.length, "file")} ${isWhole ? "changed" : "shown"}`;
  return [
    ...(isWhole ? [] : lineBlocks("omitted", [omittedNotice(alias, omitted)], width, "yellow")),
    {
      key: "summary",
      rows: [fit(`${styled(summary, "bold")}  ${tally(files)}`, width)],
      text: summary,
      // A part of the patch must not be copied as if it were all.
      standsFor: isWhole ? files.map((file) => file.patch).join("") : undefined,
      landmark: true,
    },
    ...files.map((file): Block => ({
      key: `list ${file.path}`,
      rows: [
        spread(`  ${safeLine(file.path)} ${dim(safeLine(file.note))}`, tally([file]), Math.min(width, 80)),
      ],
      text: file.path,
      action: { label: "go to the file", run: (cockpit) => goTo(cockpit, `file ${file.path}`) },
    })),
  ];
}

function goTo(cockpit: Cockpit, key: string): void {
  const sheet = frontSheet(momentOf(cockpit));
  const start = placed(sheet?.blocks ?? []).find(({ block }) => block.key === key)?.start;
  if (sheet && start !== undefined) updateReader(cockpit, { cursor: cursorAt(sheet, start, start) });
}

const fileBlocks = remembered((file: ChangedFile, width): Block[] => {
  const { path, note, hunks } = file;
  const heading = paragraph(`${path} ${note}`.trim(), width - 2).map((row) =>
    styled(` ${row} `, "bold", "inverse"),
  );
  return [
    { key: `gap ${path}`, rows: [""], text: "" },
    { key: `file ${path}`, rows: heading, text: path, standsFor: file.patch, landmark: true },
    ...hunks.flatMap(({ header, lines }): Block[] => [
      { key: `${path} ${header}`, rows: [styled(fit(safeLine(header), width), "cyan")], text: header },
      ...hunkBlocks(lines, path, width),
    ]),
  ];
});

function hunkBlocks(lines: ChangedLine[], path: string, width: number): Block[] {
  const withoutSyntax = hunkRows(lines, "", width);
  let withSyntax: string[][] | undefined;
  return lines.map((line, index) => ({
    key: `${path} ${line.sign}${line.number}`,
    rows: withoutSyntax[index] ?? [],
    coloured: () => (withSyntax ??= hunkRows(lines, path, width))[index] ?? [],
    text: line.text,
    action: { label: "comment", run: (cockpit) => composeComment(cockpit, path, line) },
  }));
}
