import { type ComponentChild, Fragment, type VNode } from "preact";
import { limitsOf } from "../../protocol/budget.ts";
import type { Client } from "../../protocol/client.ts";
import { rootOf, type SubtaskView } from "../../protocol/plan.ts";
import { actionsOf } from "../../protocol/present/actions.ts";
import { type FactName, taskFacts } from "../../protocol/present/facts.ts";
import { activityOf, modelLabel } from "../../protocol/present/status.ts";
import type { State, Task } from "../../protocol/state.ts";
import { type MemorySnapshot, type TaskOutcome, type TaskView, taskView } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { attemptList } from "./attempts.tsx";
import { CommandButton, type TaskProps, useLoader, useWorkVersion, versionOf } from "./controls.tsx";
import { useKept } from "./places.ts";

// The facts of `pitwall status`, with what needs the person first. No model is asked.

/** Commands that a paused task's reason ends with, and for which the page has a button. */
const DESK_ADVICE =
  / (Raise it with `pitwall budget t\d[^`]*`|Then run `pitwall resume [^`]*`|Or hand the task over: `[^`]*`( \(or [^)]*\))?)\./g;

type Row = [heading: string, value: ComponentChild];

export function activityOn(engine: State, task: Task): string {
  return activityOf(engine, task).replace(DESK_ADVICE, "");
}

export function Report({ engine, task }: TaskProps): VNode {
  const { id } = task;
  const [memory, setMemory] = useKept<MemorySnapshot | null>(`${id} memory`, null);
  const [measured, setMeasured] = useKept<Partial<TaskView>>(`${id} measured`, {});
  useLoader(versionOf({ engine, task }), async (client) =>
    setMemory(await client.request("task.memory", { task: id })),
  );
  useLoader(useWorkVersion(engine), async (client) => {
    const [drift, comparisons] = await Promise.all([
      client.request("task.drift", { task: id }),
      client.request("task.overlaps", { task: id }),
    ]);
    setMeasured({ ...comparisons[id], drift: drift[id] });
  });

  const view = { ...taskView(engine, task), ...measured };
  const root = rootOf(engine, task);
  const facts = taskFacts(view, {
    memory,
    budget: { task: root.alias, budget: limitsOf(root), spent: root.spent },
  });
  const check = memory?.lastCheck;
  const toDo = memory?.notes.flatMap(({ kind, done, text }) => (kind === "todo" && !done ? text : [])) ?? [];
  const unchecked = view.kind === "plan" ? "Each subtask has its own." : "None, so the work is not verified.";
  // Every fact must have a row.
  const rows: Record<FactName | "result" | "goal" | "toDo" | "output", Row> = {
    // Until the task is done, its reason stands above the report.
    reason: ["Note", task.state === "done" && list(facts.reason)],
    result: [task.state === "done" ? "Result" : "Latest reply", task.result],
    attempts: ["Attempts", attemptList(task, view.attempts)],
    conflict: ["Conflicts", list(facts.conflict, "bad")],
    tests: ["Tests", changedTests(task, facts.tests)],
    findings: ["Findings", list(facts.findings)],
    network: ["Network", list(facts.network, "bad")],
    check: [
      check ? `Check, which ${check.passed ? "passed" : "failed"}` : "Check",
      !actionsOf(task).answers && (code(facts.check) ?? unchecked),
    ],
    reused: ["Reused", list(facts.reused)],
    output: ["Its output", check?.passed === false && <pre>{check.output}</pre>],
    before: ["Before the work", list(facts.before)],
    plan: ["Plan", list(view.subtasks.map(subtaskRow))],
    diff: ["Diff", list(facts.diff)],
    changed: ["Changed", code(facts.changed)],
    overlap: ["Overlaps", list(facts.overlap)],
    base: ["Base", list(facts.base)],
    goal: ["Goal", task.goal.trim() !== task.title && task.goal],
    told: ["You said", list(facts.told)],
    decided: ["Decided", list(facts.decided)],
    toDo: ["To do", list(toDo)],
    package: ["Package", code(facts.package)],
    branch: ["Branch", code(facts.branch)],
    review: ["Pull request", list(facts.review.map(link))],
    agent: ["Agent", facts.agent[0]],
    model: ["Model", !view.terminal && (facts.model[0] ?? modelLabel(view))],
    cost: ["Cost", list(facts.cost)],
    budget: ["Budget", list(facts.budget)],
  };
  return (
    <dl class="card report">
      {Object.entries(rows)
        .filter(([, [, value]]) => value)
        .map(([name, [heading, value]]) => (
          <Fragment key={name}>
            <dt>{heading}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

function changedTests({ id, state, head }: Task, lines: string[]): ComponentChild {
  if (lines.length === 0) return null;
  const accept = (client: Client): Promise<TaskOutcome> =>
    client.request("task.accept", { task: id, commit: head ?? undefined });
  return (
    <div>
      <pre>{lines.join("\n")}</pre>
      {state === "done" && <CommandButton key={head} label="Accept the changed tests" send={accept} />}
    </div>
  );
}

function list(items: ComponentChild[], look?: string): ComponentChild {
  if (items.length === 0) return null;
  return (
    <ul class={look}>
      {items.map((item) => (
        <li>{item}</li>
      ))}
    </ul>
  );
}

function code(lines: string[]): VNode | null {
  return lines.length > 0 ? <code>{lines.join("\n")}</code> : null;
}

/** The address comes from a forge or a task file, so only a web page's becomes a link. */
function link(url: string): ComponentChild {
  if (!/^https?:\/\//.test(url)) return url;
  return (
    <a href={url} target="_blank" rel="noreferrer">
      {url}
    </a>
  );
}

function subtaskRow({ task, title, state, reason }: SubtaskView): VNode {
  return (
    <div>
      <div class="spread">
        {task === null ? <span>{title}</span> : <a href={TASK_FRAGMENT + task}>{title}</a>}
        <span class={`badge ${state}`}>{state}</span>
      </div>
      {reason && <p class="meta">{reason.replace(DESK_ADVICE, "")}</p>}
    </div>
  );
}
