import { matchTasks } from "../../../protocol/match.ts";
import { isActive, isFinished, type State, type Task } from "../../../protocol/state.ts";
import { dollars } from "../../../protocol/text.ts";
import { TASK_FRAGMENT } from "../../../protocol/wire.ts";
import { arrange, h, refill } from "../dom.ts";
import type { Shown, View } from "../store.ts";
import { reportView } from "./report.ts";
import { exposureBadge, standingOf, stateBadge } from "./standing.ts";

const FINISHED_SHOWN = 50;

export function taskListScreen(): View {
  const search = h("input", {
    type: "search",
    placeholder: "Ask about a task, such as “routing”",
    ariaLabel: "Find a task",
    autocapitalize: "off",
  });
  const list = h("div", "scroll stack");
  const parts = new Map<string, HTMLElement>();
  let answer: { task: string; view: View } | undefined;
  let last: Shown | undefined;

  /** The same element each time, so that a row which changes under a finger still takes the tap. */
  function part(key: string, make: () => HTMLElement): HTMLElement {
    const element = parts.get(key) ?? make();
    parts.set(key, element);
    return element;
  }

  function group(engine: State, heading: string, tasks: Task[]): HTMLElement[] {
    const rows = tasks.map((task) => {
      const row = part(task.id, () => h("a", { className: "card row", href: TASK_FRAGMENT + task.alias }));
      refill(row, ...rowOf(engine, task));
      return row;
    });
    return rows.length > 0 ? [part(heading, () => h("h2", {}, heading)), ...rows] : [];
  }

  const note = (text: string): HTMLElement[] => [part(text, () => h("p", "empty", text))];

  function overview(engine: State, tasks: Task[]): HTMLElement[] {
    if (tasks.length === 0)
      return note(
        engine.counts.tasks > 0 ? "No open tasks. The search finds archived ones." : "No tasks yet.",
      );
    const asking = new Set(
      Object.values(engine.approvals).map(({ task }) => engine.tasks[task]?.parent ?? task),
    );
    const open = tasks.filter(({ state }) => !isFinished(state));
    const needsYou = ({ id, state }: Task): boolean => !isActive(state) || asking.has(id);
    const finished = tasks.filter(({ state }) => isFinished(state)).sort((a, b) => b.updatedAt - a.updatedAt);
    return [
      ...group(engine, "Needs you", open.filter(needsYou)),
      ...group(
        engine,
        "Running",
        open.filter((task) => !needsYou(task)),
      ),
      ...group(engine, "Finished", finished.slice(0, FINISHED_SHOWN)),
      ...(finished.length > FINISHED_SHOWN ? note("Search to find an older task.") : []),
    ];
  }

  function found(state: Shown, matches: Task[]): HTMLElement[] {
    const [only, another] = matches;
    if (!only) return note("No task matches.");
    if (another) return group(state.engine, "Which one?", matches.slice(-FINISHED_SHOWN).reverse());
    if (answer?.task !== only.id) answer = { task: only.id, view: reportView(only.id) };
    answer.view.update(state);
    return [...group(state.engine, "Found", matches), answer.view.element];
  }

  function update(state: Shown): void {
    last = state;
    const tasks = Object.values(state.engine.tasks);
    arrange(
      list,
      search.value.trim() === ""
        ? overview(
            state.engine,
            tasks.filter(({ parent, archived }) => parent === null && !archived),
          )
        : found(state, matchTasks(tasks, search.value)),
    );
  }

  search.addEventListener("input", () => last && update(last));
  return { element: h("main", {}, h("header", "top", h("h1", {}, "Tasks"), search), list), update };
}

function rowOf(engine: State, task: Task): HTMLElement[] {
  const facts = [task.alias, engine.projects[task.project]?.name, dollars(task.usage.usd)];
  return [
    h("div", "spread", h("strong", {}, task.title), stateBadge(task)),
    h("p", "clamped", standingOf(engine, task)),
    h("div", "spread", h("p", "meta", facts.join(" · ")), exposureBadge(task)),
  ];
}
