import { isCoordinating, subtaskViews } from "../../protocol/plan.ts";
import { isFinished } from "../../protocol/task-states.ts";
import type { Rect } from "../layout.ts";
import type { Subject } from "../store.ts";
import { fit, lastRows, safeLine } from "../text/lines.ts";
import { dim, unstyled } from "../text/style.ts";
import { subtaskMark } from "./activity.ts";
import { glimpse, lastWords } from "./pane-words.ts";
import { standingRows } from "./standing.ts";

/** How the task stands, then its words, then its terminal. Without a sandbox the words get the rest. */
export function paneRows(subject: Subject, { width, height }: Rect): string[] {
  const { task } = subject;
  const standing = standingRows(subject, width).slice(0, Math.max(1, height - 1));
  const room = height - standing.length;
  if (isCoordinating(task) || (task.plan && task.state === "done"))
    return [...standing, ...planRows(subject, width, room)];
  // In a small pane, the end of a done task's conversation would hold little but the check.
  if (task.state === "done" && room < 8) return [...standing, ...glimpse(subject, width, room)];
  const screen = screenOf(subject);
  if (!screen) return [...standing, ...lastWords(subject, width, room)];

  // On the person's turn, the reply is what they have come for.
  const wordRoom = room < 2 ? 0 : Math.max(1, Math.round(room * (task.waitsFor === "turn" ? 0.7 : 0.35)));
  const words = (wordRoom >= 3 ? lastWords : glimpse)(subject, width, wordRoom);
  const rule = room >= 4 ? [dim("┄".repeat(width))] : [];
  const padding = Array<string>(wordRoom - words.length).fill("");
  return [...standing, ...words, ...padding, ...rule, ...lastRows(screen, room - wordRoom - rule.length)];
}

/** The plan, a subtask to a row. When not all fit, those that are done give way. */
function planRows({ state: { engine }, task }: Subject, width: number, room: number): string[] {
  const all = subtaskViews(engine, task);
  const firstOpen = all.findIndex(({ state }) => state !== "done");
  const from = Math.max(0, Math.min(firstOpen, all.length - room));
  return all
    .slice(from, from + room)
    .map(({ state, id, title }) =>
      fit(`${subtaskMark(state)} ${safeLine(id)} ${dim(safeLine(title))}`, width),
    );
}

/** The task's terminal, down to its last row that holds anything. Null without a live sandbox. */
export function screenOf({ task, live }: Subject): string[] | null {
  const screen = isFinished(task.state) ? null : live.frames[task.id]?.screen;
  return screen ? screen.slice(0, screen.findLastIndex((row) => unstyled(row).trim() !== "") + 1) : null;
}
