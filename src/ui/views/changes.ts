import { acceptedLine, changedTestsLines } from "../../protocol/changed-tests.ts";
import {
  type ChangedFile,
  changedFiles,
  type ChangedLine,
  omittedNotice,
} from "../../protocol/present/diff.ts";
import { executionOf, type Task } from "../../protocol/state.ts";
import { plural, someOf } from "../../protocol/text.ts";
import { confirm, openForm } from "../actions/dialogs.ts";
import { acknowledge } from "../actions/feedback.ts";
import { updateViewState } from "../actions/sheet.ts";
import { sendMessage } from "../actions/task.ts";
import { hunkRows } from "../render/diff.ts";
import { activeSheet } from "../render/scene.ts";
import { messageField } from "../state/dialogs.ts";
import { cacheByWidth, memoize, memoizeByWidth } from "../state/memo.ts";
import { selectedTask } from "../state/selection.ts";
import { type Block, cursorAt, lineBlocks, withOffsets } from "../state/sheet.ts";
import { type Cockpit, snapshotOf, type View } from "../state/store.ts";
import { alignEnds, dim, paragraph, safeLine, styled, truncate } from "../text/lines.ts";

const POLL_MS = 2000;
/** The last load, so that a file which is unchanged is not laid out again. */
let last: { task: string; files: ChangedFile[] } | undefined;

export const changes: View = {
  name: "Changes",
  async load({ client }, task) {
    const { patch, omitted = [] } = await client.request("task.diff", { task: task.id });
    const files = changedFiles(patch, last?.task === task.id ? last.files : []);
    last = { task: task.id, files };
    const blocks = cacheByWidth((width) =>
      files.length + omitted.length === 0
        ? lineBlocks("none", [`${task.alias} has changed nothing yet.`], width, "dim")
        : [
            ...summaryBlocks(files, omitted, task.alias, width),
            ...files.flatMap((file) => fileBlocks(file, width)),
          ],
    );
    return (width) => [...changedTestsBlocks(task, width), ...blocks(width)];
  },
  // A command, or a person in the shell, changes files without an event.
  staleAfterMs({ store }, task) {
    const execution = executionOf(store.getState().engine, task);
    return execution?.attached || execution?.step?.kind === "tool" ? POLL_MS : null;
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

const signsOf = memoize(({ hunks }: ChangedFile) =>
  hunks.flatMap(({ lines }) => lines.map(({ sign }) => sign)).join(""),
);

function lineCounts(files: ChangedFile[]): string {
  const signs = files.map(signsOf).join("");
  const count = (sign: string): string => sign + String(signs.split(sign).length - 1);
  return `${styled(count("+"), "green")} ${styled(count("-"), "red")}`;
}

function summaryBlocks(files: ChangedFile[], omitted: string[], alias: string, width: number): Block[] {
  const isWhole = omitted.length === 0;
  const summary = `${plural(files.length, "file")} ${isWhole ? "changed" : "shown"}`;
  return [
    ...(isWhole ? [] : lineBlocks("omitted", [omittedNotice(alias, omitted)], width, "yellow")),
    {
      key: "summary",
      rows: [truncate(`${styled(summary, "bold")}  ${lineCounts(files)}`, width)],
      text: summary,
      // A part of the patch must not be copied as if it were all.
      copyText: isWhole ? files.map((file) => file.patch).join("") : undefined,
      landmark: true,
    },
    ...files.map((file) => listBlock(file, width)),
  ];
}

function listBlock(file: ChangedFile, width: number): Block {
  const name = `  ${safeLine(file.path)} ${dim(safeLine(file.note))}`;
  return {
    key: `list ${file.path}`,
    rows: [alignEnds(name, lineCounts([file]), Math.min(width, 80))],
    text: file.path,
    action: { label: "go to the file", run: (cockpit) => goTo(cockpit, `file ${file.path}`) },
  };
}

function goTo(cockpit: Cockpit, key: string): void {
  const sheet = activeSheet(snapshotOf(cockpit));
  const start = withOffsets(sheet?.blocks ?? []).find(({ block }) => block.key === key)?.start;
  if (sheet && start !== undefined) updateViewState(cockpit, { cursor: cursorAt(sheet, start, start) });
}

const fileBlocks = memoizeByWidth((file: ChangedFile, width): Block[] => {
  const { path, note, hunks } = file;
  const heading = paragraph(`${path} ${note}`.trim(), width - 2).map((row) =>
    styled(` ${row} `, "bold", "inverse"),
  );
  return [
    { key: `gap ${path}`, rows: [""], text: "" },
    { key: `file ${path}`, rows: heading, text: path, copyText: file.patch, landmark: true },
    ...hunks.flatMap(({ header, lines }): Block[] => [
      { key: `${path} ${header}`, rows: [styled(truncate(safeLine(header), width), "cyan")], text: header },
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
    action: { label: "comment", run: (cockpit) => openCommentForm(cockpit, path, line) },
  }));
}

function openCommentForm(cockpit: Cockpit, path: string, { sign, number, text }: ChangedLine): void {
  const task = selectedTask(cockpit.store.getState());
  if (!task) return;
  const place = `${path}:${number ?? ""}`;
  // The path and the line come from the agent or the repository, and must not read as the person's words.
  const quoted = (words: string): string => JSON.stringify(words.slice(0, 300)).replaceAll("</", "<\\/");
  const about = `On ${quoted(place)}, ${sign === "-" ? "the removed line" : "the line"} ${quoted(text)}:`;
  openForm(cockpit, {
    id: `${task.id} ${sign}${place}`,
    title: `Comment on ${place}`,
    task: task.id,
    fields: [messageField("comment", "Say", "It goes to the agent, with the line")],
    submit: ({ comment = "" }) =>
      sendMessage(cockpit, task, comment.trim() && `${about}\n${comment}`, comment),
  });
}
