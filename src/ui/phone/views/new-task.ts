import { TASK_FRAGMENT } from "../../../protocol/wire.ts";
import { commandButton } from "../actions.ts";
import { h } from "../dom.ts";
import { draftBox, draftOf, sendDraft, setDraft } from "../drafts.ts";
import type { View } from "../store.ts";

export function newTaskScreen(): View {
  const project = h("select");
  const goal = draftBox("goal", { rows: 7, placeholder: "What should the agent do?" });
  const plan = h("input", { type: "checkbox", checked: draftOf("plan") !== "" });
  plan.addEventListener("change", () => setDraft("plan", plan.checked ? "yes" : ""));
  // A goal keeps the project that it was written for, though the default may change.
  for (const field of [project, goal, plan])
    field.addEventListener("input", () => setDraft("project", project.value));
  const hint = h("p", "meta");
  const start = commandButton("Start", "primary", async (client) => {
    const outcome = await sendDraft("goal", (text) =>
      client.request("remote.start", { project: project.value, goal: text, plan: plan.checked }),
    );
    setDraft("plan", "");
    location.hash = TASK_FRAGMENT + outcome.task.id;
    return outcome;
  });
  const form = h(
    "div",
    "scroll stack",
    h("label", {}, "Project", project),
    h("label", {}, "Goal", goal),
    h("label", "choice", plan, "Plan first, and run subtasks in parallel"),
    start,
    hint,
  );
  return {
    element: h("main", {}, h("header", "top", h("h1", {}, "New task")), form),
    update({ engine }) {
      const projects = Object.values(engine.projects);
      hint.textContent =
        projects.length > 0
          ? "It starts from the checkout's HEAD, with the project's check and approval rules."
          : "There is no project yet. At the desk, run pitwall remote in its checkout.";
      if (project.length === projects.length) return;
      const chosen = project.value || draftOf("project") || Object.values(engine.tasks).at(-1)?.project;
      project.replaceChildren(
        ...projects.map(({ id, name, root }) => {
          const hasNamesake = projects.some((other) => other.name === name && other.id !== id);
          return h("option", { value: id, selected: id === chosen }, hasNamesake ? root : name);
        }),
      );
    },
  };
}
