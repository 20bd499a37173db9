import { rootOf } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import { ApprovalMode, isLooser } from "../../protocol/values.ts";
import type { FieldOption } from "../state/dialogs.ts";
import { KEY_DELAY_MS } from "../state/keymap.ts";
import { memoize } from "../state/memo.ts";
import type { Cockpit } from "../state/store.ts";
import { confirm, openForm } from "./dialogs.ts";
import { acknowledge, attempt, hint } from "./feedback.ts";

// Changing the approval mode of a task that has begun.

const MEANINGS: Record<ApprovalMode, string> = {
  strict: "Asks before every edit, and every command that may write.",
  "accept-edits": "Edits unasked; asks before commands that may write.",
  normal: "Asks before destroying or publishing anything.",
  auto: "Never asks, and refuses to publish.",
};

export const APPROVAL_MODE_OPTIONS: FieldOption[] = ApprovalMode.options.map((value) => ({
  value,
  meaning: MEANINGS[value],
}));

export function openApprovalModeForm(cockpit: Cockpit, selected: Task): void {
  const task = rootOf(cockpit.store.getState().engine, selected);
  if (asksByItself(cockpit, task)) return;
  const initial = task.binding.policy.mode;
  openForm(cockpit, {
    id: `${task.id} approvals`,
    title: `How much may ${task.alias} do unasked?`,
    fields: [{ name: "mode", label: "Approvals", initial, options: APPROVAL_MODE_OPTIONS }],
    submit: ({ mode }) => chooseApprovalMode(cockpit, task, ApprovalMode.parse(mode)),
  });
}

export async function chooseApprovalMode(cockpit: Cockpit, task: Task, mode: ApprovalMode): Promise<void> {
  if (asksByItself(cockpit, task)) return;
  const { policy, sandbox } = task.binding;
  if (mode === policy.mode) return hint(cockpit, `${task.alias} already has ${mode} approvals.`);
  if (!needsConfirming(task, mode) || !isLooser(mode, policy.mode))
    return setApprovalMode(cockpit, task, mode);
  const where = sandbox.backend === "none" ? "on this machine, with no sandbox" : "in its sandbox";
  const text =
    mode === "auto"
      ? `It runs any command ${where}, also one that waits now or that destroys what no checkpoint holds. Publishing and new hosts are refused.`
      : `It runs most commands ${where}, also one that waits now. ${MEANINGS[mode]}`;
  confirm(cockpit, {
    title: `Let ${task.alias} go on without asking?`,
    text,
    proceed: () => setApprovalMode(cockpit, task, mode),
  });
}

export async function setApprovalMode(cockpit: Cockpit, task: Task, mode: ApprovalMode): Promise<void> {
  const outcome = await cockpit.client.request("task.approvals", { task: task.id, mode });
  acknowledge(cockpit, outcome, `${task.alias} has ${mode} approvals. ${MEANINGS[mode]}`);
}

/** Only the mode on which the presses end is set, so that one passed on the way allows nothing. */
export function cycleApprovalMode(cockpit: Cockpit, task: Task): void {
  if (asksByItself(cockpit, task)) return;
  const cycle = cycleOf(cockpit);
  if (cycle.chosen?.task.id !== task.id) void attempt(cockpit, () => finishCycling(cockpit));
  const from = cycle.chosen?.mode ?? task.binding.policy.mode;
  const mode =
    ApprovalMode.options.find((one) => isLooser(one, from) && !needsConfirming(task, one)) ?? "strict";
  cycle.chosen?.cancelTimer();
  const cancelTimer = cockpit.host.after(
    KEY_DELAY_MS.consent,
    () => void attempt(cockpit, () => finishCycling(cockpit)),
  );
  cycle.chosen = { task, mode, cancelTimer };
  hint(cockpit, `${mode}… ${MEANINGS[mode]}`);
}

/** Sets the mode that `cycleApprovalMode` has reached, without further delay. */
export async function finishCycling(cockpit: Cockpit): Promise<void> {
  const cycle = cycleOf(cockpit);
  const { chosen } = cycle;
  cycle.chosen = null;
  chosen?.cancelTimer();
  if (chosen) await chooseApprovalMode(cockpit, chosen.task, chosen.mode);
}

/** Says so, if the task's agent is in its own interface. */
function asksByItself(cockpit: Cockpit, { binding }: Task): boolean {
  const terminal = terminalOf(binding);
  if (terminal) hint(cockpit, `${terminal.title} asks by its own settings. Attach to change them.`);
  return terminal !== null;
}

/** No single key leads to these modes. */
function needsConfirming({ binding }: Task, mode: ApprovalMode): boolean {
  return isLooser(mode, binding.sandbox.backend === "none" ? "accept-edits" : "normal");
}

const cycleOf = memoize(
  (): { chosen: { task: Task; mode: ApprovalMode; cancelTimer: () => void } | null } => ({
    chosen: null,
  }),
);
