import { type AttemptView, attemptViews } from "../../protocol/attempts.ts";
import { childrenOf } from "../../protocol/plan.ts";
import { attemptDetails, raceProgress, rankingLines } from "../../protocol/present/attempts.ts";
import { changedFiles, omittedNotice } from "../../protocol/present/diff.ts";
import { executionOf, isActive, type State, type Task } from "../../protocol/state.ts";
import { zoomOn } from "../actions/navigation.ts";
import { attemptRows } from "../render/attempts.ts";
import { type Side, sideBySide } from "../render/side-by-side.ts";
import { cacheByWidth } from "../state/memo.ts";
import { type Block, type Content, lineBlocks } from "../state/sheet.ts";
import type { Cockpit } from "../state/store.ts";
import { paragraph, prefixRows } from "../text/lines.ts";
import { changes } from "./changes/view.ts";

// What a task with attempts shows in place of a plan: their table, and under it their diffs side by side.

type Work = Side & { omitted: string[] };

/** Those of the last load, by the attempt and its files. Every event of an attempt that still runs loads the view again. */
let loaded = new Map<string, Work>();

export async function loadAttempts(cockpit: Cockpit, root: Task): Promise<Content> {
  const { engine } = cockpit.store.getState();
  const ended = attemptViews(engine, root)
    .flatMap(({ id }) => attemptOf(engine, root, id) ?? [])
    .filter(({ state }) => !isActive(state));
  const works = ended.map(async (task): Promise<[string, Work]> => {
    const key = [task.id, task.head, executionOf(engine, task)?.checkpoint, task.proof?.commit].join();
    return [key, loaded.get(key) ?? (await loadWork(cockpit, task))];
  });
  loaded = new Map(await Promise.all(works));
  const sides = [...loaded.values()].filter(({ files, omitted }) => files.length + omitted.length > 0);
  const diffs = cacheByWidth((width) => [
    ...sideBySide(sides, width),
    ...lineBlocks(
      "omitted",
      sides.flatMap(({ omitted }) => omitted),
      width,
      "yellow",
    ),
  ]);
  return (width, { state }) => [
    ...tableBlocks(state.engine, state.engine.tasks[root.id] ?? root, width),
    ...diffs(width),
  ];
}

export function attemptOf(engine: State, root: Task, id: string | undefined): Task | undefined {
  return childrenOf(engine, root).find(({ subtask }) => subtask === id);
}

/** The id of the attempt whose row a block is. */
export function attemptIn({ key }: Block): string | undefined {
  return /^attempt (\d+)/.exec(key)?.[1];
}

async function loadWork({ client }: Cockpit, { id, alias, subtask, proof }: Task): Promise<Work> {
  const { patch, omitted } = await client.request("task.diff", { task: id });
  const notices = omitted ? [omittedNotice(alias, omitted)] : [];
  return { name: subtask ?? "", files: changedFiles(patch), tests: proof?.files ?? [], omitted: notices };
}

function tableBlocks(engine: State, root: Task, width: number): Block[] {
  const attempts = attemptViews(engine, root);
  const [heading = "", ...rows] = attemptRows(attempts, width);
  const ranking = rankingLines(attempts);
  const summary = ranking.length > 0 ? ranking : [root.reason ?? `${raceProgress(attempts)}.`];
  const actionOn = ({ id }: AttemptView): Block["action"] => ({
    label: `review attempt ${id}`,
    run: (cockpit) => zoomOn(cockpit, attemptOf(engine, root, id)?.id ?? root.id, changes),
  });
  return [
    {
      key: "ranking",
      rows: [...paragraph(summary.join(" "), width, "bold"), heading],
      text: summary.join("\n"),
      oneStop: true,
    },
    ...attempts.map((attempt, at) => ({
      key: `attempt ${attempt.id}`,
      rows: [rows[at] ?? ""],
      text: `Attempt ${attempt.id}: ${attempt.agent}, ${attempt.model}`,
      action: actionOn(attempt),
    })),
    ...attempts.flatMap((attempt) =>
      attemptDetails(attempt).map((text, line) => ({
        key: `attempt ${attempt.id} ${line}`,
        rows: prefixRows(paragraph(text, width - 5, "yellow"), `  ${attempt.id}: `),
        text,
        action: actionOn(attempt),
        oneStop: true,
      })),
    ),
  ];
}
