import type { JournalEvent } from "../../protocol/events.ts";
import { narrate } from "../../protocol/present/narration.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { guardButtons, toast, toasts } from "./actions.ts";
import { arrange, h, refill } from "./dom.ts";
import { rescueAnswers } from "./drafts.ts";
import { stayConnected } from "./link.ts";
import { store, type View } from "./store.ts";
import { hasTokenInLink, takeTokenFromLink } from "./token.ts";
import { inboxScreen } from "./views/inbox.ts";
import { newTaskScreen } from "./views/new-task.ts";
import { taskListScreen } from "./views/task-list.ts";
import { taskScreen } from "./views/task.ts";

const SCREENS = [
  { route: "#/", label: "Tasks", open: taskListScreen },
  { route: "#/inbox", label: "Inbox", open: inboxScreen },
  { route: "#/new", label: "New task", open: newTaskScreen },
] as const;

const offline = h("p", { className: "offline", role: "alert" }, "Offline. Connecting again…");
const navigation = h("nav", { className: "navigation", ariaLabel: "Screens" });
const cover = h("main", "cover");
let shown: { route: string; view: View } | undefined;

function draw(): void {
  const { engine, ...state } = store.getState();
  const waiting = Object.keys(engine?.approvals ?? {}).length;
  document.title = waiting > 0 ? `(${waiting}) pitwall` : "pitwall";
  if (!engine) {
    shown = undefined;
    const [before, command, after] = (state.refusal ?? "Connecting…").split("`");
    refill(cover, h("h1", {}, "pitwall"), h("p", {}, before, command && h("code", {}, command), after));
    return arrange(document.body, [cover]);
  }

  for (const task of rescueAnswers(engine))
    toast(`That request no longer waits. What you typed beside it is in the message box of ${task}.`);

  const route = location.hash;
  const alias = route.startsWith(TASK_FRAGMENT) ? route.slice(TASK_FRAGMENT.length) : null;
  const screen = SCREENS.find((candidate) => candidate.route === route) ?? SCREENS[0];
  if (shown?.route !== route) {
    shown?.view.close?.();
    shown = { route, view: alias === null ? screen.open() : taskScreen(alias) };
  }
  refill(
    navigation,
    ...SCREENS.map((each) =>
      h(
        "a",
        { href: each.route, ariaCurrent: each === screen ? "page" : null },
        each.label,
        each.open === inboxScreen && waiting > 0 && h("span", "count", String(waiting)),
      ),
    ),
  );
  arrange(document.body, [
    ...(state.client ? [] : [offline]),
    shown.view.element,
    ...(alias === null ? [navigation] : []),
    toasts,
  ]);
  shown.view.update({ ...state, engine });
}

let isDrawDue = false;
function drawSoon(): void {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

/** A request that vanishes from the screen says who answered it. */
function announce(event: JournalEvent): void {
  if (event.type === "approval.answered") toast(narrate(event)?.text ?? "");
}

addEventListener("hashchange", () => (hasTokenInLink() ? location.reload() : draw()));
store.subscribe(drawSoon);
guardButtons();
draw();
if (hasTokenInLink()) await takeTokenFromLink();
await stayConnected(announce);
