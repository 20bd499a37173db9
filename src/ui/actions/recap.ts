import { spentSince } from "../../protocol/budget.ts";
import { isRoot } from "../../protocol/kinds.ts";
import { type Task, TASK_STATES } from "../../protocol/state.ts";
import { dollars, headline } from "../../protocol/text.ts";
import { maxToastRows } from "../render/scene.ts";
import { STATE_STYLES, statusText, timeOf } from "../render/status.ts";
import { keyOf } from "../state/keymap.ts";
import { type Block, headingBlock } from "../state/sheet.ts";
import { type Cockpit, type Snapshot, snapshotOf } from "../state/store.ts";
import { dim, paragraph, safeLine, truncate } from "../text/lines.ts";
import { showPage, TOAST_TITLES } from "./feedback.ts";
import { zoomOn } from "./navigation.ts";

// What has happened since the person last had a cockpit open.

const AWAY_MS = 30 * 60_000;
const ORDER = ["failed", "waiting", "paused", "done", "cancelled", "running", "queued"];

/** Shown as a toast, so that every key still works. */
export function showRecapIfAway(cockpit: Cockpit): void {
  const snapshot = snapshotOf(cockpit);
  const { state, now } = snapshot;
  const tasks = changedSinceVisit(snapshot);
  const leftAt = state.lastVisit || Math.min(...tasks.map(({ createdAt }) => createdAt));
  if (tasks.length === 0 || now - leftAt < AWAY_MS) return;
  const room = state.approvalFocus ? 0 : maxToastRows(state) - 2;
  const lines = tasks
    .slice(0, Math.max(0, room))
    .map((task) => truncate(safeLine(recapLine(snapshot, task)), state.size.cols - 4));
  const text = [`${recapSummary(snapshot)} ${keyOf(state, "go.news")} shows more.`, ...lines].join("\n");
  cockpit.store.setState({ toast: { kind: "recap", text } });
}

export function showRecap(cockpit: Cockpit): void {
  showPage(cockpit, TOAST_TITLES.recap, (width, snapshot) => [
    headingBlock(recapSummary(snapshot), width, true),
    ...changedSinceVisit(snapshot).map((task): Block => {
      const line = `${recapLine(snapshot, task)}; ${dollars(task.usage.usd)}`;
      const details = [headline(task.result ?? "", 300), ...task.findings].filter(Boolean);
      const detailRows = details
        .flatMap((detail) => paragraph(detail, width - 2))
        .map((row) => dim(`  ${row}`));
      return {
        key: task.id,
        rows: [...paragraph(line, width), ...detailRows],
        text: [line, ...details].join("\n"),
        landmark: true,
        action: { label: "zoom", run: () => zoomOn(cockpit, task.id) },
      };
    }),
  ]);
}

function recapSummary(snapshot: Snapshot): string {
  const { state, now } = snapshot;
  const tasks = changedSinceVisit(snapshot);
  const counts = TASK_STATES.flatMap((name) => {
    const { length } = tasks.filter((task) => task.state === name);
    return length > 0 ? `${length} ${name}` : [];
  });
  const usd = spentSince(state.engine.spending, state.lastVisit, now)?.usd;
  const since = state.lastVisit > 0 ? `Since ${timeOf(state.lastVisit, now)}` : "So far";
  return `${since}: ${counts.join(", ") || "nothing has changed"}${usd ? `; ${dollars(usd)} spent` : ""}.`;
}

function changedSinceVisit({ state: { engine, lastVisit } }: Snapshot): Task[] {
  return Object.values(engine.tasks)
    .filter((task) => isRoot(task) && !task.archived && task.updatedAt > lastVisit)
    .sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
}

function recapLine({ state: { engine } }: Snapshot, task: Task): string {
  return `${STATE_STYLES[task.state].mark} ${task.alias} ${task.title}: ${statusText(engine, task)}`;
}
