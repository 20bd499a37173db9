import { changedTestsLines, otherFindings } from "../../../protocol/changed-tests.ts";
import { TASK_FRAGMENT } from "../../../protocol/wire.ts";
import { type SubtaskView, subtaskViews } from "../../../protocol/plan.ts";
import type { Task } from "../../../protocol/state.ts";
import { dollars } from "../../../protocol/text.ts";
import type { MemorySnapshot } from "../../../protocol/views.ts";
import { commandButton } from "../actions.ts";
import { type Child, h, refill } from "../dom.ts";
import { loader } from "../load.ts";
import type { Shown, View } from "../store.ts";
import { versionOf } from "./standing.ts";

const FILES_NAMED = 20;

/** Where a task stands, from its state and memory. No model is asked. */
export function reportView(id: string): View {
  const element = h("dl", "card report");
  let memory: MemorySnapshot | undefined;
  let last: Shown | undefined;
  const load = loader(async (client) => {
    memory = await client.request("task.memory", { task: id });
    if (last) update(last);
  });

  function update(state: Shown): void {
    last = state;
    const task = state.engine.tasks[id];
    if (!task) return;
    load(state.client, versionOf(state.engine, task));
    const subtasks = subtaskViews(state.engine, task);
    const notes = (kind: string): string[] =>
      memory?.notes.flatMap((note) => (note.kind === kind && !note.done ? note.text : [])) ?? [];
    const files = memory?.changedFiles ?? [];
    const more = files.length > FILES_NAMED ? [`and ${files.length - FILES_NAMED} more`] : [];
    const unchecked = task.plan ? "Each subtask has its own." : "None, so the work is not verified.";
    const check = memory?.lastCheck;
    const fields: [string, Child][] = [
      [task.state === "done" ? "Result" : "Last words", task.result],
      ["Tests", changedTestsOf(task)],
      ["Mind", listOf(otherFindings(task))],
      ["Plan", listOf(subtasks.map(subtaskRow))],
      ["Goal", task.goal.trim() !== task.title && task.goal],
      ["You said", listOf(memory?.instructions ?? [])],
      ["Decided", listOf(notes("decision"))],
      ["To do", listOf(notes("todo"))],
      ["Changed", listOf([...files.slice(0, FILES_NAMED).map((file) => h("code", {}, file)), ...more])],
      [
        check ? `Check, which ${check.passed ? "passed" : "failed"}` : "Check",
        task.mode !== "question" && (task.check === null ? unchecked : h("code", {}, task.check)),
      ],
      ["Its output", check?.passed === false && h("pre", {}, check.output)],
      ["Branch", task.head !== null && task.parent === null && h("code", {}, task.branch)],
      ["Cost", dollars(task.usage.usd)],
    ];
    refill(
      element,
      ...fields.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])),
    );
  }

  return { element, update };
}

function changedTestsOf({ id, state, head, changedTests }: Task): Child {
  if (!changedTests) return null;
  const accept = commandButton("Accept the changed tests", "", (client) =>
    client.request("task.accept", { task: id, commit: head ?? undefined }),
  );
  return h("div", {}, h("pre", {}, changedTestsLines(changedTests).join("\n")), state === "done" && accept);
}

function listOf(items: Child[]): Child {
  return items.length > 0 && h("ul", {}, ...items.map((item) => h("li", {}, item)));
}

function subtaskRow({ task, title, state, reason }: SubtaskView): HTMLElement {
  const name = task === null ? h("span", {}, title) : h("a", { href: TASK_FRAGMENT + task }, title);
  return h(
    "div",
    {},
    h("div", "spread", name, h("span", `badge ${state}`, state)),
    reason && h("p", "meta", reason),
  );
}
