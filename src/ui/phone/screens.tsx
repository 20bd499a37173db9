import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Client } from "../../protocol/client.ts";
import { isRoot } from "../../protocol/kinds.ts";
import { matchTasks } from "../../protocol/match.ts";
import { groupTasks, inboxOf, listTasks } from "../../protocol/present/groups.ts";
import { activityOf } from "../../protocol/present/status.ts";
import type { State, Task } from "../../protocol/state.ts";
import { dollars, headline } from "../../protocol/text.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { Approvals } from "./approvals.tsx";
import { CommandButton, DraftBox, type TaskProps } from "./controls.tsx";
import { draftOf, sendDraft, setDraft } from "./store.ts";
import { ExposureBadge, Report, StatusBadge } from "./task.tsx";

// The screens of the navigation bar.

const FINISHED_SHOWN = 50;

interface ScreenProps {
  engine: State;
}

export function TaskListScreen({ engine }: ScreenProps): VNode {
  const [search, setSearch] = useState("");
  return (
    <main>
      <header class="top">
        <h1>Tasks</h1>
        <input
          type="search"
          placeholder="Ask about a task, such as “routing”"
          aria-label="Find a task"
          autocapitalize="off"
          onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        />
      </header>
      <div class="scroll stack">
        {search.trim() === "" ? overview(engine) : searchResults(engine, search)}
      </div>
    </main>
  );
}

export function InboxScreen({ engine }: ScreenProps): VNode {
  return (
    <main>
      <header class="top">
        <h1>Inbox</h1>
      </header>
      <div class="scroll">
        <Approvals engine={engine} />
        {inboxOf(engine).length === 0 && <p class="empty">Nothing waits for you.</p>}
      </div>
    </main>
  );
}

export function NewTaskScreen({ engine }: ScreenProps): VNode {
  const projects = Object.values(engine.projects);
  const [lastUsed] = useState(Object.values(engine.tasks).at(-1)?.project ?? "");
  const project = (engine.projects[draftOf("project")] ?? engine.projects[lastUsed] ?? projects[0])?.id ?? "";
  const plan = draftOf("plan") !== "";

  async function start(client: Client): Promise<TaskOutcome> {
    const outcome = await sendDraft("goal", (goal) =>
      client.request("remote.start", { project, goal, plan }),
    );
    setDraft("plan", "");
    location.hash = TASK_FRAGMENT + outcome.task.id;
    return outcome;
  }

  return (
    <main>
      <header class="top">
        <h1>New task</h1>
      </header>
      <div class="scroll stack">
        <label>
          Project
          <select value={project} onInput={({ currentTarget }) => setDraft("project", currentTarget.value)}>
            {projects.map(({ id, name, root }) => (
              <option key={id} value={id}>
                {projects.some((other) => other.name === name && other.id !== id) ? root : name}
              </option>
            ))}
          </select>
        </label>
        {/* A goal keeps the project that it was written for, though the default may change. */}
        <label onInput={() => setDraft("project", project)}>
          Goal
          <DraftBox draft="goal" rows={7} placeholder="What should the agent do?" />
        </label>
        <label class="choice">
          <input
            type="checkbox"
            checked={plan}
            onChange={({ currentTarget }) => setDraft("plan", currentTarget.checked ? "yes" : "")}
          />
          Plan first, and run subtasks in parallel
        </label>
        <CommandButton label="Start" look="primary" send={start} />
        <p class="meta">
          {projects.length > 0
            ? "It starts from the checkout's HEAD, with the project's check and approval rules."
            : "There is no project yet. At the desk, run pitwall remote in its checkout."}
        </p>
      </div>
    </main>
  );
}

/** One flat list, so that a row which changes its group under a finger is the same element, and takes the tap. */
function overview(engine: State): VNode[] {
  const groups = groupTasks(engine, listTasks(engine).filter(isRoot));
  if (groups.length === 0)
    return [
      note(engine.counts.tasks > 0 ? "No open tasks. The search finds archived ones." : "No tasks yet."),
    ];
  return groups.flatMap(({ name, tasks }) => {
    if (name !== "Finished") return group(engine, name, tasks);
    const latest = tasks.toSorted((a, b) => b.updatedAt - a.updatedAt).slice(0, FINISHED_SHOWN);
    const more = tasks.length > latest.length ? [note("Search to find an older task.")] : [];
    return [...group(engine, name, latest), ...more];
  });
}

function searchResults(engine: State, search: string): VNode[] {
  const matches = matchTasks(Object.values(engine.tasks), search);
  const [only, another] = matches;
  if (!only) return [note("No task matches.")];
  if (another) return group(engine, "Which one?", matches.slice(-FINISHED_SHOWN).reverse());
  return [
    ...group(engine, "Found", matches),
    <Report key={`report ${only.id}`} engine={engine} task={only} />,
  ];
}

function group(engine: State, heading: string, tasks: Task[]): VNode[] {
  return [
    <h2 key={heading}>{heading}</h2>,
    ...tasks.map((task) => <Row key={task.id} engine={engine} task={task} />),
  ];
}

function note(text: string): VNode {
  return <p class="empty">{text}</p>;
}

function Row({ engine, task }: TaskProps): VNode {
  const { alias, title, state, reason, result, project, usage } = task;
  return (
    <a class="card row" href={TASK_FRAGMENT + alias}>
      <div class="spread">
        <strong>{title}</strong>
        <StatusBadge task={task} />
      </div>
      <p class="clamped">
        {state === "done" ? (reason ?? headline(result ?? "", 200)) : activityOf(engine, task)}
      </p>
      <div class="spread">
        <p class="meta">{[alias, engine.projects[project]?.name, dollars(usage.usd)].join(" · ")}</p>
        <ExposureBadge task={task} />
      </div>
    </a>
  );
}
