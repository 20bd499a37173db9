import { type ComponentChild, Fragment, type VNode } from "preact";
import { useState } from "preact/hooks";
import { changedTestsLines, otherFindings } from "../../protocol/changed-tests.ts";
import type { Client } from "../../protocol/client.ts";
import { kindOf } from "../../protocol/kinds.ts";
import { type SubtaskView, subtaskViews } from "../../protocol/plan.ts";
import { actionsOf } from "../../protocol/present/actions.ts";
import { inboxOf } from "../../protocol/present/groups.ts";
import { activityOf, exposureOf, statusLabel } from "../../protocol/present/status.ts";
import { approvalsOf, isActive, isFinished, type State, type Task } from "../../protocol/state.ts";
import { dollars } from "../../protocol/text.ts";
import type { MemorySnapshot, TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { Approvals } from "./approvals.tsx";
import { CommandButton, DraftBox, type TaskProps, useLoader, versionOf } from "./controls.tsx";
import { messageKey, sendDraft } from "./store.ts";
import { ActivityTab, DiffTab, TerminalTab } from "./tabs.tsx";

// One task's screen, and its Report tab.

const FILES_NAMED = 20;
const TABS = [
  { name: "Report", Body: ReportTab },
  { name: "Activity", Body: ActivityTab },
  { name: "Diff", Body: DiffTab },
  { name: "Terminal", Body: TerminalTab },
] as const;

export function TaskScreen({ engine, alias }: { engine: State; alias: string }): VNode {
  const [chosen, choose] = useState<(typeof TABS)[number]>(TABS[0]);
  const task = Object.values(engine.tasks).findLast((candidate) => candidate.alias === alias);
  const asks = task && inboxOf(engine, task).length > 0;

  async function say(client: Client): Promise<TaskOutcome> {
    const outcome = await sendDraft(messageKey(alias), (text) =>
      client.request("task.say", { task: alias, text }),
    );
    return { ...outcome, notices: [`Sent to ${alias}.`, ...outcome.notices] };
  }

  return (
    <main>
      <header class="top flush">
        <div class="title">
          <a class="back" href="#/" aria-label="All tasks">
            ‹
          </a>
          {task && (
            <div class="heading">
              <h1>{task.title}</h1>
              <p class="meta">
                <StatusBadge task={task} />
                <ExposureBadge task={task} />
                {`${alias} · ${engine.projects[task.project]?.name ?? ""}`}
              </p>
            </div>
          )}
        </div>
        <div class="tabs" role="tablist">
          {TABS.map((tab) => (
            <button
              type="button"
              role="tab"
              class={asks && tab.name === "Report" ? "asks" : undefined}
              aria-selected={tab === chosen}
              onClick={() => choose(tab)}
            >
              {tab.name}
            </button>
          ))}
        </div>
      </header>
      {task ? (
        <chosen.Body key={task.id} engine={engine} task={task} />
      ) : (
        <p class="empty">There is no task {alias}.</p>
      )}
      {task && (
        <footer class="composer">
          <DraftBox draft={messageKey(alias)} placeholder={`Message ${alias}`} label="Message" />
          <CommandButton label="Send" look="primary" send={say} />
        </footer>
      )}
    </main>
  );
}

export function StatusBadge({ task }: { task: Task }): VNode {
  return <span class={`badge ${task.state}`}>{statusLabel(task)}</span>;
}

export function ExposureBadge({ task }: { task: Task }): VNode | null {
  const exposure = exposureOf(task);
  return exposure === null ? null : <span class="badge failed">{exposure}</span>;
}

/** A summary of the task, from its state and memory. No model is asked. */
export function Report({ engine, task }: TaskProps): VNode {
  const [memory, setMemory] = useState<MemorySnapshot | null>(null);
  useLoader(versionOf({ engine, task }), async (client) =>
    setMemory(await client.request("task.memory", { task: task.id })),
  );
  const { answers, hasBranch } = actionsOf(task);
  const notes = (kind: string): string[] =>
    memory?.notes.flatMap((note) => (note.kind === kind && !note.done ? note.text : [])) ?? [];
  const files = memory?.changedFiles ?? [];
  const more = files.length > FILES_NAMED ? [`and ${files.length - FILES_NAMED} more`] : [];
  const unchecked =
    kindOf(task) === "plan" ? "Each subtask has its own." : "None, so the work is not verified.";
  const check = memory?.lastCheck;
  const fields: [string, ComponentChild][] = [
    [task.state === "done" ? "Result" : "Latest reply", task.result],
    ["Tests", changedTests(task)],
    ["Findings", list(otherFindings(task))],
    ["Plan", list(subtaskViews(engine, task).map(subtaskRow))],
    ["Goal", task.goal.trim() !== task.title && task.goal],
    ["You said", list(memory?.instructions ?? [])],
    ["Decided", list(notes("decision"))],
    ["To do", list(notes("todo"))],
    ["Changed", list([...files.slice(0, FILES_NAMED).map((file) => <code>{file}</code>), ...more])],
    [
      check ? `Check, which ${check.passed ? "passed" : "failed"}` : "Check",
      !answers && (task.check === null ? unchecked : <code>{task.check}</code>),
    ],
    ["Its output", check?.passed === false && <pre>{check.output}</pre>],
    ["Branch", hasBranch && task.head !== null && <code>{task.branch}</code>],
    ["Cost", dollars(task.usage.usd)],
  ];
  return (
    <dl class="card report">
      {fields
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

function ReportTab({ engine, task }: TaskProps): VNode {
  const showsActivity = task.state !== "done" && approvalsOf(engine, task).length === 0;
  return (
    <div class="scroll stack">
      <Approvals engine={engine} task={task} />
      {showsActivity && <p class="doing">{activityOf(engine, task) || null}</p>}
      <Report engine={engine} task={task} />
      <Controls engine={engine} task={task} />
    </div>
  );
}

function Controls({ engine, task }: TaskProps): VNode {
  const { id, state, waitsFor } = task;
  const asks = state === "waiting" && inboxOf(engine, task).some(({ kind }) => kind !== "memory");
  const canResume = !isActive(state) && state !== "done" && !asks && waitsFor !== "turn";
  const button = (label: string, name: `task.${"finish" | "resume" | "pause" | "interrupt"}`): VNode => (
    <CommandButton key={name} label={label} send={(client) => client.request(name, { task: id })} />
  );
  const cancel = async (client: Client): Promise<TaskOutcome | null> =>
    confirm("Cancel this task? A message can reopen it.")
      ? client.request("task.cancel", { task: id })
      : null;
  return (
    <div class="buttons">
      {waitsFor === "turn" && button("Finish", "task.finish")}
      {canResume && button("Resume", "task.resume")}
      {isActive(state) && button("Pause", "task.pause")}
      {state === "running" && button("Interrupt", "task.interrupt")}
      {!isFinished(state) && (
        <CommandButton key="task.cancel" label="Cancel task" look="danger" send={cancel} />
      )}
    </div>
  );
}

function changedTests({ id, state, head, changedTests: tests }: Task): ComponentChild {
  if (!tests) return null;
  const accept = (client: Client): Promise<TaskOutcome> =>
    client.request("task.accept", { task: id, commit: head ?? undefined });
  return (
    <div>
      <pre>{changedTestsLines(tests).join("\n")}</pre>
      {state === "done" && <CommandButton key={head} label="Accept the changed tests" send={accept} />}
    </div>
  );
}

function list(items: ComponentChild[]): ComponentChild {
  if (items.length === 0) return null;
  return (
    <ul>
      {items.map((item) => (
        <li>{item}</li>
      ))}
    </ul>
  );
}

function subtaskRow({ task, title, state, reason }: SubtaskView): VNode {
  return (
    <div>
      <div class="spread">
        {task === null ? <span>{title}</span> : <a href={TASK_FRAGMENT + task}>{title}</a>}
        <span class={`badge ${state}`}>{state}</span>
      </div>
      {reason && <p class="meta">{reason}</p>}
    </div>
  );
}
