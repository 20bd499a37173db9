import { type Client, EngineGone } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { h } from "./dom.ts";
import { store } from "./store.ts";

const TOAST_MS = { note: 4000, error: 10_000 };

/** A tap that comes sooner than this after a button appeared or moved was meant for something else. */
const READING_TIME_MS = 600;
/** A button that has moved less than this is still under the finger that aimed at it. */
const NEGLIGIBLE_PX = 16;

type Reason = "sending" | "moved" | "words";
const reasons = new WeakMap<HTMLButtonElement, Set<Reason>>();

/** A button is disabled while it has any reason to be. */
export function disable(button: HTMLButtonElement, reason: Reason, applies: boolean): void {
  const own = reasons.get(button) ?? new Set();
  reasons.set(button, own);
  if (applies) own.add(reason);
  else own.delete(reason);
  button.disabled = own.size > 0;
}

const timers = new WeakMap<HTMLButtonElement, ReturnType<typeof setTimeout>>();

function disableBriefly(button: HTMLButtonElement): void {
  disable(button, "moved", true);
  clearTimeout(timers.get(button));
  timers.set(
    button,
    setTimeout(() => disable(button, "moved", false), READING_TIME_MS),
  );
}

/** From now on, a command's button takes no tap just after it has come to where another thing was. */
export function guardButtons(): void {
  let places = new Map<HTMLButtonElement, number | null>();
  new MutationObserver(() => {
    const before = places;
    const buttons = [...document.querySelectorAll("button")].filter((button) => reasons.has(button));
    places = new Map(buttons.map((button) => [button, placeOf(button)]));
    // When one comes or goes, the others change their width, or the list scrolls under the finger.
    const isRearranged = before.size !== places.size || buttons.some((button) => !before.has(button));
    for (const [button, place] of places) {
      const hasMoved =
        place !== null && (isRearranged || Math.abs(place - (before.get(button) ?? 0)) > NEGLIGIBLE_PX);
      if (!before.has(button) || hasMoved) disableBriefly(button);
      // Small moves add up.
      else places.set(button, before.get(button) ?? null);
    }
  }).observe(document.body, { childList: true, subtree: true });
}

/** How far down it is in what scrolls. Null for one that has a fixed place. */
function placeOf(button: HTMLButtonElement): number | null {
  const list = button.closest(".scroll");
  return list && button.getBoundingClientRect().top + list.scrollTop;
}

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
  disable(button, "sending", false);
  async function press(): Promise<void> {
    const { client } = store.getState();
    if (!client) return toast("There is no connection, so nothing was sent.", "error");
    disable(button, "sending", true);
    try {
      const notices = (await send(client))?.notices ?? [];
      if (notices.length > 0) toast(notices.join("\n"));
    } catch (error) {
      const lost = "The connection broke. Look whether that arrived before you repeat it.";
      toast(error instanceof EngineGone ? lost : messageOf(error), "error");
    }
    // The answer can come between the two taps of a double one.
    disableBriefly(button);
    disable(button, "sending", false);
  }
  button.addEventListener("click", () => void press());
  return button;
}
