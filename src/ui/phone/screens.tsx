import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Client } from "../../protocol/client.ts";
import { ownProjects } from "../../protocol/evals.ts";
import { isRoot } from "../../protocol/kinds.ts";
import { matchTasks } from "../../protocol/match.ts";
import { type Comparison, NOTHING_TO_COMPARE } from "../../protocol/overlaps.ts";
import { groupTasks, inboxOf, listTasks } from "../../protocol/present/groups.ts";
import { diffstatLabel, overlapLabel } from "../../protocol/present/overlaps.ts";
import type { State, Task } from "../../protocol/state.ts";
import { isMetered, NOT_METERED } from "../../protocol/terminal.ts";
import { dollars, headline } from "../../protocol/text.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { Approvals } from "./approvals.tsx";
import { CommandButton, DraftBox, type TaskProps, useLoader, useWorkVersion } from "./controls.tsx";
import { useKept, useKeptScroll } from "./places.ts";
import { activityOn, Report } from "./report.tsx";
import { draftOf, sendDraft, setDraft } from "./store.ts";
import { ExposureBadge, StatusBadge } from "./task.tsx";

// The screens of the navigation bar.

const FINISHED_SHOWN = 50;

type Comparisons = Record<string, Comparison>;
type RowOf = (task: Task) => VNode;

interface ScreenProps {
  engine: State;
}

export function TaskListScreen({ engine }: ScreenProps): VNode {
  const [search, setSearch] = useKept("search", "");
  const [comparisons, setComparisons] = useKept<Comparisons>("comparisons", {});
  useLoader(useWorkVersion(engine), async (client) =>
    setComparisons(await client.request("task.overlaps", {})),
  );
  const list = useKeptScroll(`tasks ${search}`);
  const row = (task: Task): VNode => (
    <Row key={task.id} engine={engine} task={task} comparison={comparisons[task.id]} />
  );
  return (
    <main>
      <header class="top">
        <h1>Tasks</h1>
        <input
          type="search"
          placeholder="Ask about a task, such as “routing”"
          aria-label="Find a task"
          autocapitalize="off"
          value={search}
          onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        />
      </header>
      <div ref={list} class="scroll stack">
        {search.trim() === "" ? overview(engine, row) : searchResults(engine, search, row)}
      </div>
    </main>
  );
}

export function InboxScreen({ engine }: ScreenProps): VNode {
  const list = useKeptScroll("inbox");
  return (
    <main>
      <header class="top">
        <h1>Inbox</h1>
      </header>
      <div ref={list} class="scroll">
        <Approvals engine={engine} />
        {inboxOf(engine).length === 0 && <p class="empty">Nothing waits for you.</p>}
      </div>
    </main>
  );
}

export function NewTaskScreen({ engine }: ScreenProps): VNode {
  const projects = ownProjects(engine);
  const [lastUsed] = useState(Object.values(engine.tasks).findLast((task) => !task.eval)?.project ?? "");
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
        <CommandButton label="Start" look="primary" disabled={projects.length === 0} send={start} />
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
function overview(engine: State, row: RowOf): VNode[] {
  const groups = groupTasks(engine, listTasks(engine).filter(isRoot));
  if (groups.length === 0)
    return [
      note(engine.counts.tasks > 0 ? "No open tasks. The search finds archived ones." : "No tasks yet."),
    ];
  return groups.flatMap(({ name, tasks }) => {
    if (name !== "Finished") return group(name, tasks.map(row));
    const latest = tasks.toSorted((a, b) => b.updatedAt - a.updatedAt).slice(0, FINISHED_SHOWN);
    const more = tasks.length > latest.length ? [note("Search to find an older task.")] : [];
    return [...group(name, latest.map(row)), ...more];
  });
}

function searchResults(engine: State, search: string, row: RowOf): VNode[] {
  const matches = matchTasks(Object.values(engine.tasks), search);
  const [only, another] = matches;
  if (!only) return [note("No task matches.")];
  if (another) return group("Which one?", matches.slice(-FINISHED_SHOWN).reverse().map(row));
  return [...group("Found", [row(only)]), <Report key={`report ${only.id}`} engine={engine} task={only} />];
}

function group(heading: string, rows: VNode[]): VNode[] {
  return [<h2 key={heading}>{heading}</h2>, ...rows];
}

function note(text: string): VNode {
  return <p class="empty">{text}</p>;
}

function Row({
  engine,
  task,
  comparison = NOTHING_TO_COMPARE,
}: TaskProps & { comparison?: Comparison }): VNode {
  const { alias, title, state, reason, result, project, usage } = task;
  const { diffstat, conflicts } = comparison;
  const overlap = overlapLabel(comparison);
  const meta = [
    alias,
    engine.projects[project]?.name,
    isMetered(task) ? dollars(usage.usd) : NOT_METERED,
    diffstat && diffstatLabel(diffstat),
  ];
  return (
    <a class="card row" href={TASK_FRAGMENT + alias}>
      <div class="spread">
        <strong>{title}</strong>
        <StatusBadge task={task} />
      </div>
      <p class="clamped">
        {state === "done" ? (reason ?? headline(result ?? "", 200)) : activityOn(engine, task)}
      </p>
      {overlap && <p class={conflicts.length > 0 ? "meta bad" : "meta"}>{overlap}</p>}
      <div class="spread">
        <p class="meta">{meta.filter(Boolean).join(" · ")}</p>
        <ExposureBadge task={task} />
      </div>
    </a>
  );
}
