import { h } from "../dom.ts";
import type { View } from "../store.ts";
import { approvalsView } from "./approvals.ts";

export function inboxScreen(): View {
  const approvals = approvalsView(null);
  const empty = h("p", "empty", "Nothing waits for you.");
  return {
    element: h(
      "main",
      {},
      h("header", "top", h("h1", {}, "Inbox")),
      h("div", "scroll", approvals.element, empty),
    ),
    update(state) {
      approvals.update(state);
      empty.hidden = Object.keys(state.engine.approvals).length > 0;
    },
  };
}
