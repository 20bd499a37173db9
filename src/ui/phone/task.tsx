import type { VNode } from "preact";
import { budgetInWords } from "../../protocol/budget.ts";
import type { Client } from "../../protocol/client.ts";
import { isRoot, kindOf } from "../../protocol/kinds.ts";
import { isCoordinating, rootOf } from "../../protocol/plan.ts";
import { actionsOf, isOver, raisedBudget } from "../../protocol/present/actions.ts";
import { offeredSuccessors, successorLabel } from "../../protocol/present/handover.ts";
import { inboxOf } from "../../protocol/present/groups.ts";
import { exposureOf, statusLabel } from "../../protocol/present/status.ts";
import { approvalsOf, isActive, isFinished, type State, type Task } from "../../protocol/state.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { Approvals } from "./approvals.tsx";
import { CommandButton, DraftBox, type TaskProps } from "./controls.tsx";
import { DiffTab } from "./diff.tsx";
import { useKept, useKeptScroll } from "./places.ts";
import { activityOn, Report } from "./report.tsx";
import { clearError, draftOf, messageKey, sendDraft } from "./store.ts";
import { ActivityTab, TerminalTab } from "./tabs.tsx";

// One task's screen, and what can be done with the task there.

interface Tab {
  name: string;
  Body: (props: TaskProps) => VNode;
  appliesTo?: (task: Task) => boolean;
}

interface ScreenProps {
  engine: State;
  alias: string;
  cameFromInbox: boolean;
}

const TABS: [Tab, ...Tab[]] = [
  { name: "Report", Body: ReportTab },
  { name: "Activity", Body: ActivityTab },
  { name: "Diff", Body: DiffTab, appliesTo: (task) => actionsOf(task).lands || !isRoot(task) },
  {
    name: "Terminal",
    Body: TerminalTab,
    appliesTo: (task) => !isFinished(task.state) && !isCoordinating(task),
  },
];

export function TaskScreen({ engine, alias, cameFromInbox }: ScreenProps): VNode {
  const [chosen, choose] = useKept(`${alias} tab`, TABS[0]);
  const task = Object.values(engine.tasks).findLast((candidate) => candidate.alias === alias);
  const asks = task && inboxOf(engine, task).length > 0;
  // The tab that is being read stays, whatever the task does.
  const tabs = TABS.filter((tab) => task && (tab === chosen || (tab.appliesTo?.(task) ?? true)));
  const back = backLink(engine, task, cameFromInbox);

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
          <a class="back" href={back.href} aria-label={back.label}>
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
          {tabs.map((tab) => (
            <button
              key={tab.name}
              type="button"
              role="tab"
              class={asks && tab.name === "Report" ? "asks" : undefined}
              aria-selected={tab === chosen}
              onClick={() => {
                clearError();
                choose(tab);
              }}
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
      {task && !isOver(engine, task) && (
        <footer class="composer">
          <DraftBox draft={messageKey(alias)} placeholder={`Message ${alias}`} label="Message" />
          <CommandButton
            label="Send"
            look="primary"
            disabled={draftOf(messageKey(alias)).trim() === ""}
            send={say}
          />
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

function ReportTab({ engine, task }: TaskProps): VNode {
  const showsActivity = task.state !== "done" && approvalsOf(engine, task).length === 0;
  // A new request is at the top, so it starts a new place.
  const list = useKeptScroll(`${task.id} report ${inboxOf(engine, task)[0]?.id ?? ""}`);
  return (
    <div ref={list} class="scroll stack">
      <Approvals engine={engine} task={task} />
      {showsActivity && <p class="doing">{activityOn(engine, task) || null}</p>}
      <Raise engine={engine} task={task} />
      <HandOver engine={engine} task={task} />
      <Report engine={engine} task={task} />
      {!isOver(engine, task) && <Controls engine={engine} task={task} />}
    </div>
  );
}

function Raise({ engine, task }: TaskProps): VNode | null {
  const change = raisedBudget(task, engine);
  if (!change || isOver(engine, task)) return null;
  const label = `Raise to ${budgetInWords(change)} and resume`;
  const raise = async (client: Client): Promise<TaskOutcome> => {
    await client.request("budget.task", { task: task.id, change });
    return client.request("task.resume", { task: rootOf(engine, task).id });
  };
  return <CommandButton key={label} label={label} look="primary" send={raise} />;
}

function HandOver({ engine, task }: TaskProps): VNode {
  const buttons = offeredSuccessors(engine, task).map((successor) => {
    const label = `Hand over to ${successorLabel(successor)}`;
    const send = (client: Client): Promise<TaskOutcome> =>
      client.request("task.resume", { task: task.id, ...successor });
    return <CommandButton key={label} label={label} send={send} />;
  });
  return <>{buttons}</>;
}

function Controls({ engine, task }: TaskProps): VNode {
  const { id, state, waitsFor } = task;
  const asks = state === "waiting" && inboxOf(engine, task).some(({ kind }) => kind !== "memory");
  const isStopped =
    !isActive(state) && state !== "done" && !asks && waitsFor !== "turn" && waitsFor !== "pick";
  // Without a higher budget it would pause again at once.
  const canResume = isStopped && !raisedBudget(task, engine);
  // Cancelling a subtask that has failed drops it from its plan.
  const canCancel = !isFinished(state) || (state === "failed" && kindOf(task) === "subtask");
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
      {canCancel && <CommandButton key="task.cancel" label="Cancel task" look="danger" send={cancel} />}
    </div>
  );
}

/** The subtask's plan, or the list that the person came from. */
function backLink(
  engine: State,
  task: Task | undefined,
  cameFromInbox: boolean,
): { href: string; label: string } {
  const root = task && rootOf(engine, task);
  if (root && root !== task) return { href: TASK_FRAGMENT + root.alias, label: `Back to ${root.alias}` };
  return cameFromInbox ? { href: "#/inbox", label: "Inbox" } : { href: "#/", label: "All tasks" };
}
