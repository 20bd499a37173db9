import type { ComponentChild, VNode } from "preact";
import type { AttemptView } from "../../protocol/attempts.ts";
import type { Client } from "../../protocol/client.ts";
import {
  attemptCells,
  attemptDetails,
  attemptStatus,
  rankingLines,
} from "../../protocol/present/attempts.ts";
import { isActive, type Task } from "../../protocol/state.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { CommandButton } from "./controls.tsx";

/** The table of a task's attempts, a row under a row, since a phone is too narrow for its columns. */
export function attemptList(task: Task, attempts: AttemptView[]): ComponentChild {
  if (attempts.length === 0) return null;
  const [names = [], ...rows] = attemptCells(attempts);
  const factsOf = (cells: string[] = []): string[] =>
    cells.flatMap((cell, at) =>
      cell && !["#", "status"].includes(names[at] ?? "") ? `${names[at]}: ${cell}` : [],
    );
  return (
    <div class="stack">
      {rankingLines(attempts).map((line) => (
        <p>{line}</p>
      ))}
      {attempts.map((attempt, at) => attemptRow(task, attempt, factsOf(rows[at])))}
    </div>
  );
}

function attemptRow(task: Task, attempt: AttemptView, facts: string[]): VNode {
  const { id, state, picked } = attempt;
  const pick = async (client: Client): Promise<TaskOutcome | null> =>
    confirm(`Make attempt ${id} the result of ${task.alias}? Any that still run are stopped.`)
      ? client.request("task.pick", { task: task.id, attempt: id })
      : null;
  return (
    <div key={id}>
      <div class="spread">
        <a href={TASK_FRAGMENT + attempt.task}>{`Attempt ${id}${picked ? ", picked" : ""}`}</a>
        <span class={`badge ${state}`}>{attemptStatus(attempt)}</span>
      </div>
      {[facts.join(" · "), ...attemptDetails(attempt)].map((line) => (
        <p class="meta">{line}</p>
      ))}
      {!picked && !isActive(state) && task.landed === null && (
        <CommandButton label={`Pick attempt ${id}`} send={pick} />
      )}
    </div>
  );
}
