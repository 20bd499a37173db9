import type { Confirmation } from "../dialogs.ts";
import type { Key } from "../input/keys.ts";
import type { Cockpit } from "../store.ts";
import { READING_TIME_MS } from "./approval.ts";
import { hint } from "./report.ts";

export function confirm({ store }: Cockpit, confirmation: Omit<Confirmation, "kind">): void {
  store.setState({ dialog: { ...confirmation, kind: "confirmation" } });
}

/** For a question that opens when the engine answers: a key that is on its way was meant for something else. */
export function confirmLate(cockpit: Cockpit, confirmation: Omit<Confirmation, "kind" | "notBefore">): void {
  confirm(cockpit, { ...confirmation, notBefore: cockpit.host.now() + READING_TIME_MS });
}

export async function proceed(cockpit: Cockpit, key: Key): Promise<void> {
  const { dialog } = cockpit.store.getState();
  if (dialog?.kind !== "confirmation") return;
  if (key.inBurst) return hint(cockpit, "That came with other keys: press again.");
  if (cockpit.host.now() < (dialog.notBefore ?? 0))
    return hint(cockpit, "This question has only just appeared: press again.");
  cockpit.store.setState({ dialog: null });
  await dialog.proceed();
}
