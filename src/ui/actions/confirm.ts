import type { Confirmation } from "../dialogs.ts";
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

export function hasSeenQuestion(cockpit: Cockpit): boolean {
  const { dialog } = cockpit.store.getState();
  const isEarly = dialog?.kind === "confirmation" && cockpit.host.now() < (dialog.notBefore ?? 0);
  if (isEarly) hint(cockpit, "This question has only just appeared: press again.");
  return !isEarly;
}

export async function proceed(cockpit: Cockpit): Promise<void> {
  const { dialog } = cockpit.store.getState();
  if (dialog?.kind !== "confirmation" || !hasSeenQuestion(cockpit)) return;
  cockpit.store.setState({ dialog: null });
  await dialog.proceed();
}
