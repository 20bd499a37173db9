import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Client, EngineGone } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { workVersion } from "../../protocol/overlaps.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import type { State, Task } from "../../protocol/state.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { clearError, draftOf, NO_CONNECTION, setDraft, showToast, store } from "./store.ts";

// What the screens use to talk to the engine: command buttons, text boxes and loading.

/** A tap that comes sooner than this after a button appeared or moved was meant for something else. */
const READING_TIME_MS = 600;
/** A button that has moved less than this is still under the finger that aimed at it. */
const NEGLIGIBLE_PX = 16;
/** The pause between two loads. A busy task changes many times a second, and a device's requests are limited. */
const LOAD_PAUSE_MS = 250;
const BRANCH_POLL_MS = 15_000;

export interface TaskProps {
  engine: State;
  task: Task;
}

interface ButtonProps {
  label: string;
  look?: "primary" | "danger" | "option";
  disabled?: boolean;
  send: (client: Client) => Promise<TaskOutcome | null>;
}

interface DraftProps {
  draft: string;
  rows?: number;
  placeholder: string;
  label?: string;
}

/** The command buttons on screen, each with the function that disables it briefly. */
const buttons = new Map<HTMLButtonElement, () => void>();

/** Sends a command, once however often it is tapped, and shows what went wrong. */
export function CommandButton({ label, look, disabled = false, send }: ButtonProps): VNode {
  const ref = useRef<HTMLButtonElement>(null);
  const [isSending, setSending] = useState(false);
  const [isHeld, setHeld] = useState(true);
  const timer = useRef<ReturnType<typeof setTimeout> | undefined>(undefined);

  function hold(): void {
    // A tap can come before the next render.
    if (ref.current) ref.current.disabled = true;
    setHeld(true);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setHeld(false), READING_TIME_MS);
  }

  async function press(): Promise<void> {
    const { client } = store.getState();
    if (!client) return showToast(NO_CONNECTION, "error");
    clearError();
    hold();
    setSending(true);
    try {
      const notices = (await send(client))?.notices ?? [];
      if (notices.length > 0) showToast(notices.join("\n"));
    } catch (error) {
      const lost = "The connection broke. Look whether that arrived before you repeat it.";
      showToast(error instanceof EngineGone ? lost : messageOf(error), "error");
    }
    // The answer can come between the two taps of a double one.
    hold();
    setSending(false);
  }

  useLayoutEffect(() => {
    const button = ref.current;
    if (!button) return undefined;
    buttons.set(button, hold);
    hold();
    return () => void buttons.delete(button);
  }, []);

  return (
    <button
      ref={ref}
      type="button"
      class={look}
      disabled={disabled || isSending || isHeld}
      onClick={() => void press()}
    >
      {label}
    </button>
  );
}

/** From now on, a command button takes no tap just after it has moved to where something else was. */
export function guardButtons(): void {
  let places = new Map<HTMLButtonElement, number | null>();
  new MutationObserver(() => {
    const before = places;
    places = new Map([...buttons.keys()].map((button) => [button, placeOf(button)]));
    // When one comes or goes, the others change their width, or the list scrolls under the finger.
    const isRearranged =
      before.size !== places.size || [...places.keys()].some((button) => !before.has(button));
    for (const [button, place] of places) {
      if (place === null) continue;
      const known = before.get(button) ?? 0;
      if (isRearranged || Math.abs(place - known) > NEGLIGIBLE_PX) buttons.get(button)?.();
      // Small moves add up.
      else places.set(button, known);
    }
  }).observe(document.body, { childList: true, characterData: true, subtree: true });
}

export function DraftBox({ draft, rows = 1, placeholder, label }: DraftProps): VNode {
  return (
    <textarea
      rows={rows}
      placeholder={placeholder}
      aria-label={label}
      value={draftOf(draft)}
      onInput={({ currentTarget }) => {
        setDraft(draft, currentTarget.value);
        clearError();
      }}
    />
  );
}

/** Runs `load` when `version` or the connection has changed, one at a time, and always for the latest. */
export function useLoader(version: unknown, load: (client: Client) => Promise<void>): void {
  const { client } = store.getState();
  const { current: queue } = useRef({ last: Promise.resolve(), error: "" });
  useEffect(() => {
    let isLatest = true;
    queue.last = queue.last.then(async () => {
      if (!isLatest || !client) return;
      await load(client).then(
        () => clearError(queue.error),
        (error: unknown) => {
          // A load for a screen that has gone, or that the next one repeats, is of no interest.
          if (isLatest && !(error instanceof EngineGone))
            showToast((queue.error = messageOf(error)), "error");
        },
      );
      await new Promise((resolve) => setTimeout(resolve, LOAD_PAUSE_MS));
    });
    return () => void (isLatest = false);
  }, [client, version]);
}

/** Changes whenever some task's work does, and from time to time, since branches also move without the engine. */
export function useWorkVersion(engine: State): string {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setTicks((count) => count + 1), BRANCH_POLL_MS);
    return () => clearInterval(timer);
  }, []);
  return `${ticks} ${useMemo(() => workVersion(engine), [engine])}`;
}

/** Changes whenever something happens to the task or to one of its subtasks. */
export function versionOf({ engine, task }: TaskProps): unknown {
  return isCoordinating(task) ? engine.seq : task;
}

/** How far down it is in what scrolls. Null for one that has a fixed place. */
function placeOf(button: HTMLButtonElement): number | null {
  const list = button.closest(".scroll");
  return list && button.getBoundingClientRect().top + list.scrollTop;
}
