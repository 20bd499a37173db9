import { rootOf, type SubtaskView, subtaskViews } from "../../protocol/plan.ts";
import { progressOf } from "../../protocol/present/status.ts";
import type { CheckRun } from "../../protocol/views.ts";
import { subtaskMark } from "../render/status.ts";
import { memoizeByWidth } from "../state/memo.ts";
import { type Block, headingBlock, isOpen, lineBlocks, type ViewState } from "../state/sheet.ts";
import type { View } from "../state/store.ts";
import { alignEnds, dim, lastRows, paragraph, safeLine, styled, truncate } from "../text/lines.ts";
import { loadAttempts } from "./attempts.ts";

const FAILURE_ROWS = 6;
/** Deeper subtasks are not indented further. */
const MAX_INDENT = 18;

interface Node {
  subtask: SubtaskView;
  /** The tree's lines: the prefix of the subtask's first row, and of its other rows. */
  branch: string;
  trunk: string;
}

export const plan: View = {
  name: "Plan",
  nameFor: (task) => (task.race || task.isAttempt ? "Attempts" : "Plan"),
  async load(cockpit, task) {
    const { client, store } = cockpit;
    const root = rootOf(store.getState().engine, task);
    if (root.race) return loadAttempts(cockpit, root);
    const runs = await client.request("task.checks", { task: root.id });
    const runOf = (alias: string | null): CheckRun | undefined => runs.find((run) => run.task === alias);
    const own = runOf(root.alias);
    return (width, { state }, viewState) => {
      const subtasks = subtaskViews(state.engine, state.engine.tasks[root.id] ?? root);
      const none = root.plan ? "The plan is being drafted." : "One agent does this task, without a plan.";
      return [
        headingBlock(subtasks.length > 0 ? progressOf(subtasks) : none, width, true),
        ...treeOf(subtasks).map((node) => subtaskBlock(node, runOf(node.subtask.task), width, viewState)),
        headingBlock(root.check === null ? "The task has no check." : `Check: ${root.check}`, width),
        ...(own ? runBlocks(own, width) : []),
      ];
    };
  },
};

const runBlocks = memoizeByWidth(({ outcome, output }: CheckRun, width) => [
  ...lineBlocks("outcome", [`Its last run: ${outcome}.`], width, outcome === "passed" ? "green" : "red"),
  ...lineBlocks("output", output.trimEnd().split("\n"), width, "dim"),
]);

const outputRows = memoizeByWidth(({ output }: CheckRun, width) => paragraph(output.trimEnd(), width, "dim"));

/** Each subtask is placed under the last of its dependencies. */
function treeOf(subtasks: SubtaskView[], parent?: string, indent = ""): Node[] {
  const children = subtasks.filter(({ needs }) => needs.at(-1) === parent);
  return children.flatMap((subtask, index) => {
    const last = index === children.length - 1;
    const trunk = (indent + (last ? "   " : "│  ")).slice(0, MAX_INDENT);
    return [
      { subtask, branch: indent + (last ? "└─ " : "├─ "), trunk },
      ...treeOf(subtasks, subtask.id, trunk),
    ];
  });
}

function subtaskBlock(
  { subtask, branch, trunk }: Node,
  run: CheckRun | undefined,
  width: number,
  viewState: ViewState,
): Block {
  const { id, title, state, needs, detail, check, reason, note } = subtask;
  const room = Math.max(2, width - trunk.length - 2);
  const facts = [
    detail,
    needs.length > 0 && `Needs: ${needs.join(", ")}`,
    note && `Handover: ${note}`,
    check && `Check: ${check}${run ? ` (${run.outcome})` : ""}`,
  ].filter((fact) => typeof fact === "string" && fact !== "");
  const text = [`${id} ${title}`, reason, ...facts, run?.output].filter(Boolean).join("\n");
  const output = run?.output.trim() ? outputRows(run, room) : [];
  const below = isOpen(viewState, id, text)
    ? [...paragraph(facts.join("\n"), room), ...output]
    : lastRows(output, run?.outcome === "failed" && state !== "done" ? FAILURE_ROWS : 0);
  const name = `${dim(branch)}${subtaskMark(state)} ${styled(safeLine(id), "bold")} ${safeLine(title)}`;
  const why = reason ? paragraph(reason, room, "yellow") : [];
  const rows = [...why, ...below].map((row) => truncate(dim(`${trunk}  `) + row, width));
  const heading = alignEnds(name, dim(state), Math.min(width, 100));
  return { key: id, rows: [heading, ...rows], text, folds: true, landmark: true };
}
