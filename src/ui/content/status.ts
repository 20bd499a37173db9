import { isCoordinating } from "../../protocol/plan.ts";
import { spentToday } from "../../protocol/spending.ts";
import { isFinished } from "../../protocol/task-states.ts";
import { dollars } from "../../protocol/text.ts";
import type { Moment } from "../store.ts";
import { safeLine, spread, widthOf } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";

const BRAND = styled(" pitwall ", "bold", "inverse");
const NEAR_LIMIT = 0.8;

/** The project at the left; the pool, today's spend and the inbox at the right. */
export function statusRow(
  { state: { engine, project, offline, indexing }, now }: Moment,
  width: number,
): string {
  const place = project
    ? `${safeLine(project.name)} ${dim(safeLine(project.branch ?? ""))}`
    : dim("no project");
  const left = `${BRAND} ${place}${indexing === null ? "" : dim(` · ${indexing}`)}`;
  if (offline) return spread(left, styled(" No engine answers. Reconnecting… ", "red", "inverse"), width);

  const open = Object.values(engine.tasks).filter((task) => !isFinished(task.state) && !isCoordinating(task));
  const [running = 0, queued = 0] = ["running", "queued"].map(
    (name) => open.filter(({ state }) => state === name).length,
  );
  const binding = open.at(-1)?.binding;
  const size = binding?.maxAgents ?? project?.maxAgents;
  const pool = `${dim("agents")} ${running}${size ? `/${size}` : ""}`;

  const { usd } = spentToday(engine.spending, now);
  const limit = (binding ?? project)?.budgets.day.usd;
  const unpriced = open.some(({ usage }) => usage.usd === null) ? "+" : "";
  const near = limit !== undefined && usd >= NEAR_LIMIT * limit;
  const spend = `${dim("today")} ${styled(dollars(usd) + unpriced, near ? "yellow" : "bold")}`;

  const { length: asked } = Object.keys(engine.approvals);
  const inbox = asked > 0 ? styled(` ◆ inbox ${asked} `, "yellow", "inverse") : dim("inbox 0 ");
  const forms = [
    [
      pool + (queued > 0 ? dim(` +${queued} queued`) : ""),
      spend + (limit ? dim(` of ${dollars(limit)}`) : ""),
      inbox,
    ],
    [pool, spend, inbox],
    [spend, inbox],
  ].map((parts) => parts.join("  "));
  return spread(
    left,
    forms.find((form) => widthOf(form) + Math.min(widthOf(left), 18) < width) ?? inbox,
    width,
  );
}
