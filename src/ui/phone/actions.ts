import { type Client, EngineGone } from "../../protocol/client.ts";
import type { TaskOutcome } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/failure.ts";
import { h } from "./dom.ts";
import { store } from "./store.ts";

const TOAST_MS = { note: 4000, error: 10_000 };

export const toasts = h("div", { className: "toasts", role: "status" });

export function toast(text: string, kind: keyof typeof TOAST_MS = "note"): void {
  const element = h("p", `toast ${kind}`, text);
  toasts.replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS[kind] + 20 * text.length);
}

/** A button that sends a command, once however often it is tapped, and shows what went wrong. */
export function commandButton(
  label: string,
  className: string,
  send: (client: Client) => Promise<TaskOutcome | null>,
): HTMLButtonElement {
  const button = h("button", { type: "button", className }, label);
  async function press(): Promise<void> {
    const { client } = store.getState();
    if (!client) return toast("There is no connection, so nothing was sent.", "error");
    button.disabled = true;
    try {
      const notices = (await send(client))?.notices ?? [];
      if (notices.length > 0) toast(notices.join("\n"));
    } catch (error) {
      const lost = "The connection broke. Look whether that arrived before you repeat it.";
      toast(error instanceof EngineGone ? lost : messageOf(error), "error");
    }
    button.disabled = false;
  }
  button.addEventListener("click", () => void press());
  return button;
}
