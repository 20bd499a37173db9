import { type ComponentChildren, options, render, type VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../protocol/text.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { connectPage, hasTokenInLink } from "./connection.ts";
import { guardButtons } from "./controls.tsx";
import { InboxScreen, NewTaskScreen, TaskListScreen } from "./screens.tsx";
import { clearError, moveOrphanedAnswers, store } from "./store.ts";
import { TaskScreen } from "./task.tsx";

const SCREENS = [
  { route: "#/", label: "Tasks", Screen: TaskListScreen },
  { route: "#/inbox", label: "Inbox", Screen: InboxScreen },
  { route: "#/new", label: "New task", Screen: NewTaskScreen },
] as const;

function Page(): VNode {
  const [{ engine, client, refusal, toast }, setState] = useState(store.getState());
  const cameFromInbox = useRef(false);
  const waiting = Object.keys(engine?.approvals ?? {}).length;
  useLayoutEffect(() => store.subscribe((state) => setState(state)), []);
  useLayoutEffect(() => {
    document.title = waiting > 0 ? `(${waiting}) pitwall` : "pitwall";
    if (engine) moveOrphanedAnswers(engine);
  });
  if (!engine) return <Cover text={refusal ?? "Connecting…"} />;

  const alias = location.hash.startsWith(TASK_FRAGMENT) ? location.hash.slice(TASK_FRAGMENT.length) : null;
  const current = SCREENS.find(({ route }) => route === location.hash) ?? SCREENS[0];
  if (alias === null) cameFromInbox.current = current.Screen === InboxScreen;
  return (
    <>
      {!client && (
        <p class="offline" role="alert">
          Offline. Connecting again…
        </p>
      )}
      {alias === null ? (
        <current.Screen engine={engine} />
      ) : (
        <TaskScreen key={alias} engine={engine} alias={alias} cameFromInbox={cameFromInbox.current} />
      )}
      {alias === null && (
        <nav class="navigation" aria-label="Screens">
          {SCREENS.map(({ route, label, Screen }) => (
            <a href={route} aria-current={route === current.route ? "page" : undefined}>
              {label}
              {Screen === InboxScreen && waiting > 0 && <span class="count">{waiting}</span>}
            </a>
          ))}
        </nav>
      )}
      <div class="toasts" role="status">
        {toast && <p class={`toast ${toast.kind}`}>{toast.text}</p>}
      </div>
    </>
  );
}

function Cover({ text }: { text: string }): VNode {
  const [before, command, after] = text.split("`");
  return (
    <main class="cover">
      <h1>pitwall</h1>
      <p>
        {before}
        {command && <code>{command}</code>}
        {after}
      </p>
    </main>
  );
}

function printableChildren(children: ComponentChildren): ComponentChildren {
  if (Array.isArray(children)) return children.map(printableChildren);
  return typeof children === "string" ? printable(children.replaceAll("\r\n", "\n")) : children;
}

// Preact keeps a string from becoming markup. This also spells out characters that would hide or reorder text.
options.vnode = ({ type, props }) => {
  if (type && props.children) props.children = printableChildren(props.children);
};
addEventListener("hashchange", () => {
  if (hasTokenInLink()) return location.reload();
  clearError();
  store.setState({});
});
guardButtons();
render(<Page />, document.body);
await connectPage();
