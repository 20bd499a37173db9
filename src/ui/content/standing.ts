import { driftLine } from "../../protocol/present/status.ts";
import { sessionOf, type State, type Task } from "../../protocol/state.ts";
import { isActive } from "../../protocol/task-states.ts";
import { dollars, plural } from "../../protocol/text.ts";
import { keyOf } from "../input/key-names.ts";
import type { Subject } from "../store.ts";
import { fit, paragraph, safeLine, spread, widthOf } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { activityOf, duration, LOOKS, timeOf } from "./activity.ts";

export function queuedMessages({ news }: Task): number {
  return news.filter(({ kind }) => kind === "instruction").length;
}

/** The task's state and what its agent is doing, then whatever the person should know about it. */
export function standingRows({ state: cockpit, task, live, now }: Subject, width: number): string[] {
  const { mark, colour } = LOOKS[task.state];
  const activity = activityOf(cockpit.engine, task, live.frames[task.id]);
  const worked = task.spent.minutes * 60_000 + (task.state === "running" ? now - task.updatedAt : 0);
  const when = isActive(task.state) ? duration(worked) : timeOf(task.updatedAt, now);

  const way = task.mode === "pairing" && task.state === "running" ? "pairing" : task.state;
  const state = styled(`${mark} ${way}`, colour, "bold");
  // In a narrow pane, what a running agent does says enough about its state.
  const lead = width < 36 && task.state === "running" ? styled(mark, colour) : `${state} ${dim("·")}`;
  const line = activity ? `${lead} ${safeLine(activity)}` : state;
  // A reason is read in full. What a running agent is doing keeps to one row, so the pane holds still.
  const tooLong = widthOf(`${line} ${when}`) > width;
  const below = tooLong && activity === task.reason;
  const drift = cockpit.drift[task.id];
  const queued = queuedMessages(task);
  const hurry =
    task.state === "running" && task.id === cockpit.selected
      ? `; ${keyOf(cockpit, "task.hurry")} interrupts`
      : "";
  return [
    spread(below ? state : line, below || isActive(task.state) || !tooLong ? dim(when) : "", width),
    ...(below ? paragraph(activity, width).map((row) => styled(row, colour)) : []),
    ...(queued > 0 ? [styled(fit(`› ${plural(queued, "message")} queued${hurry}`, width), "yellow")] : []),
    ...task.findings.map((finding) => styled(fit(`! ${safeLine(finding)}`, width), "yellow")),
    ...(task.state === "done" ? doneRows(task, width) : []),
    ...(task.pullRequest ? [fit(`${dim("→")} ${safeLine(task.pullRequest.url)}`, width)] : []),
    ...(drift?.behind
      ? [dim(fit(`${safeLine(driftLine(drift))}; ${keyOf(cockpit, "branch.sync")} syncs`, width))]
      : []),
  ];
}

function doneRows({ exported, branch, reason }: Task, width: number): string[] {
  return [
    ...(exported === null ? [] : [fit(`${dim("→")} ${styled(safeLine(branch), "green")}`, width)]),
    ...(reason === null ? [] : paragraph(reason, width)),
  ];
}

/** How full the context is, the share of input that came from the cache, and the cost, in as many words as fit. */
export function figuresOf(engine: State, task: Task, width: number): string {
  const { input, cacheRead, cacheWrite, usd } = task.usage;
  const read = input + cacheRead + cacheWrite;
  if (read === 0) return dollars(usd);
  const percent = (part: number, whole: number): string => `${Math.round((100 * part) / whole)}%`;
  const context = percent(sessionOf(engine, task)?.contextTokens ?? 0, task.binding.model.maxContextTokens);
  const cache = percent(cacheRead, read);
  const forms = [`context ${context} · cache ${cache} ·`, `ctx ${context} hit ${cache}`];
  return (
    forms.map((form) => `${dim(form)} ${dollars(usd)}`).find((form) => widthOf(form) <= width) ?? dollars(usd)
  );
}
