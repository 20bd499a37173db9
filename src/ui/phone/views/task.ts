import { isActive, isFinished, type Task } from "../../../protocol/state.ts";
import { commandButton } from "../actions.ts";
import { arrange, h, refill } from "../dom.ts";
import { draftBox, messageKey, sendDraft } from "../drafts.ts";
import type { Shown, View } from "../store.ts";
import { activityView } from "./activity.ts";
import { approvalsView } from "./approvals.ts";
import { diffView } from "./diff.ts";
import { reportView } from "./report.ts";
import { exposureBadge, standingOf, stateBadge } from "./standing.ts";
import { terminalView } from "./terminal.ts";

const TABS = { Report: overview, Activity: activityView, Diff: diffView, Terminal: terminalView };

export function taskScreen(alias: string): View {
  const heading = h("div", "heading");
  const tabs = h("div", { className: "tabs", role: "tablist" });
  const back = h("a", { className: "back", href: "#/", ariaLabel: "All tasks" }, "‹");
  const top = h("header", "top flush", h("div", "title", back, heading), tabs);
  const missing = h("p", "empty", `There is no task ${alias}.`);
  const composer = composerFor(alias);
  const element = h("main");
  let chosen: keyof typeof TABS = "Report";
  let body: View | undefined;
  let last: Shown | undefined;

  const buttons = (Object.keys(TABS) as (keyof typeof TABS)[]).map((name) => {
    const button = h("button", { type: "button", role: "tab" }, name);
    button.addEventListener("click", () => {
      body?.close?.();
      [chosen, body] = [name, undefined];
      if (last) update(last);
    });
    return { name, button };
  });
  tabs.append(...buttons.map(({ button }) => button));

  function update(state: Shown): void {
    last = state;
    const { engine } = state;
    const task = Object.values(engine.tasks).findLast((candidate) => candidate.alias === alias);
    if (!task) return arrange(element, [top, missing]);
    const facts = `${task.alias} · ${engine.projects[task.project]?.name ?? ""}`;
    refill(heading, h("h1", {}, task.title), h("p", "meta", stateBadge(task), exposureBadge(task), facts));
    const asks = Object.values(engine.approvals).some(({ task: asker }) =>
      [asker, engine.tasks[asker]?.parent].includes(task.id),
    );
    for (const { name, button } of buttons) {
      button.ariaSelected = String(name === chosen);
      button.classList.toggle("asks", asks && name === "Report");
    }
    body ??= TABS[chosen](task.id);
    arrange(element, [top, body.element, composer]);
    body.update(state);
  }

  return { element, update, close: () => body?.close?.() };
}

function overview(id: string): View {
  const parts = [approvalsView(id), reportView(id), controls(id)];
  const standing = h("p", "standing");
  return {
    element: h("div", "scroll stack", ...parts.map(({ element }) => element).toSpliced(1, 0, standing)),
    update(state) {
      const { tasks, approvals } = state.engine;
      const task = tasks[id];
      const asks = Object.values(approvals).some((approval) => approval.task === id);
      refill(standing, task && task.state !== "done" && !asks && standingOf(state.engine, task));
      for (const part of parts) part.update(state);
    },
  };
}

function controls(task: string): View {
  const command = (
    label: string,
    name: "task.finish" | "task.resume" | "task.pause" | "task.interrupt",
  ): HTMLElement => commandButton(label, "", (client) => client.request(name, { task }));
  const cancel = commandButton("Cancel task", "danger", async (client) =>
    confirm("Cancel this task? A message can reopen it.") ? client.request("task.cancel", { task }) : null,
  );
  const buttons: [HTMLElement, (task: Task, asks: boolean) => boolean][] = [
    [command("Finish", "task.finish"), ({ waitsFor }) => waitsFor === "turn"],
    [
      command("Resume", "task.resume"),
      ({ state, waitsFor }, asks) =>
        !isActive(state) && state !== "done" && !(asks && state === "waiting") && waitsFor !== "turn",
    ],
    [command("Pause", "task.pause"), ({ state }) => isActive(state)],
    [command("Interrupt", "task.interrupt"), ({ state }) => state === "running"],
    [cancel, ({ state }) => !isFinished(state)],
  ];
  const element = h("div", "buttons");
  return {
    element,
    update({ engine: { tasks, approvals } }) {
      const shown = tasks[task];
      const asks = Object.values(approvals).some(
        ({ task: asker, kind }) => kind !== "memory" && [asker, tasks[asker]?.parent].includes(task),
      );
      arrange(
        element,
        buttons.flatMap(([button, applies]) => (shown && applies(shown, asks) ? button : [])),
      );
    },
  };
}

function composerFor(alias: string): HTMLElement {
  const box = draftBox(messageKey(alias), {
    rows: 1,
    placeholder: `Message ${alias}`,
    ariaLabel: "Message",
  });
  const send = commandButton("Send", "primary", async (client) => {
    const outcome = await sendDraft(messageKey(alias), (text) =>
      client.request("task.say", { task: alias, text }),
    );
    return { ...outcome, notices: [`Sent to ${alias}.`, ...outcome.notices] };
  });
  return h("footer", "composer", box, send);
}
