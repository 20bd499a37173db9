import { type ChildProcess, spawn } from "node:child_process";
import { isActive } from "../../protocol/state.ts";
import type { Journal } from "../services/journal/journal.ts";

// `cat` ends with its input, so the hold ends with the engine, however that goes.
const [PROGRAM, ...ARGS] =
  process.platform === "darwin"
    ? (["caffeinate", "-i", "cat"] as const)
    : (["systemd-inhibit", "--what=idle", "--who=pitwall", "--why=Agents are at work", "cat"] as const);

/** Keeps the machine from idle sleep while any task runs. A machine without the means is left as it is. */
export function stayAwakeWhileWorking(journal: Journal): void {
  let hold: ChildProcess | undefined;
  journal.onEvent(({ type }) => {
    if (type !== "task.moved") return;
    const working = Object.values(journal.state.tasks).some(({ state }) => isActive(state));
    if (working) {
      hold ??= spawn(PROGRAM, ARGS, { stdio: ["pipe", "ignore", "ignore"] }).on("error", () => undefined);
    } else {
      hold?.stdin?.destroy();
      hold = undefined;
    }
  });
}
