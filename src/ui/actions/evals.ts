import type { EvalRequest } from "../../protocol/commands/evals.ts";
import { evalReport, type EvalReport } from "../../protocol/eval-report.ts";
import { type EvalRun, tasksOfRun } from "../../protocol/evals.ts";
import { UsageError } from "../../protocol/failure.ts";
import { DEFAULT_AGENT } from "../../protocol/hosted.ts";
import { agentLabel, evalEstimateLines, evalResultLine } from "../../protocol/present/evals.ts";
import { NO_CASES } from "../../protocol/present/lineage.ts";
import type { State } from "../../protocol/state.ts";
import { memoizeByWidth } from "../state/memo.ts";
import { type Block, lineBlocks } from "../state/sheet.ts";
import type { Cockpit } from "../state/store.ts";
import { projectRuns, runBlocks, runEntry, tasksLeft } from "../render/evals.ts";
import { confirmAfterReply, openForm } from "./dialogs.ts";
import {
  attempt,
  hint,
  type Item,
  showItems,
  showPage,
  showWhenReady,
  stackPage,
  trackScreen,
} from "./feedback.ts";
import { zoomOn } from "./navigation.ts";

// Showing eval runs, and starting or resuming one once its cost has been seen.

const ABOUT = "An eval gives agents changes from this repository's history, and grades them by its tests.";

type OnEnd = (report: EvalReport) => void;

const titleOf = ({ alias }: EvalRun): string => `Eval run ${alias}`;

export function showEvals(cockpit: Cockpit): void {
  const start = { label: "start a run", run: () => openRunForm(cockpit) };
  const blocksOf = memoizeByWidth((engine: State, width) => {
    const runs = projectRuns({ ...cockpit.store.getState(), engine });
    const opening = runs.length > 0 ? ["Start a run…"] : [ABOUT, "None has been run here."];
    return [
      ...lineBlocks("start", opening, width).map((block) => ({ ...block, action: start })),
      ...runs.map((run) =>
        runEntry(engine, run, width, {
          label: `open ${run.alias}`,
          run: () => stackPage(cockpit, () => showRun(cockpit, run)),
        }),
      ),
    ];
  });
  showPage(cockpit, "Eval runs", (width, { state }) => blocksOf(state.engine, width));
}

function showRun(cockpit: Cockpit, opened: EvalRun): void {
  const blocksOf = memoizeByWidth((engine: State, width) => {
    const run = engine.evals[opened.id] ?? opened;
    // Only the rating holds a proposal's instructions, so its trial is resumed from there.
    const canResume = tasksLeft(run) > 0 && !run.agents.some(({ proposed }) => proposed);
    const onCase = (id: string): Block["action"] => ({
      label: "this case's results",
      run: () => stackPage(cockpit, () => showItems(cockpit, `Case ${id}`, caseItems(engine, run, id))),
    });
    const top = canResume ? { label: "resume the run", run: () => openRunForm(cockpit, run) } : undefined;
    return runBlocks(engine, run, width, { top, onCase });
  });
  showPage(cockpit, titleOf(opened), (width, { state }) => blocksOf(state.engine, width));
}

function caseItems(engine: State, run: EvalRun, id: string): Item[] {
  const tasks = tasksOfRun(engine, run.id).filter((task) => task.eval?.case === id && !task.removal);
  return run.agents.map((agent, place) => {
    const result = run.results.find((each) => each.case === id && each.agent === place);
    const task = tasks.findLast((each) => each.eval?.agent === place);
    const label = agentLabel(agent);
    return {
      lines: [result ? evalResultLine(label, result) : `${id} ${label}: not graded yet`],
      action: task && { label: `open ${task.alias}`, run: (cockpit) => zoomOn(cockpit, task.id) },
    };
  });
}

function openRunForm(cockpit: Cockpit, resumed?: EvalRun): void {
  const agents = resumed?.agents.map(({ agent }) => agent).join(" ");
  const fresh = [
    {
      name: "agents",
      label: "Agents",
      placeholder: "Such as: default codex. The rest are compared with the first",
    },
    { name: "file", label: "Cases", placeholder: "The last run's file, or the newest in the checkout" },
  ];
  const placeholder = `In dollars; by default, ${resumed ? "as before" : "from the estimate"}`;
  openForm(cockpit, {
    id: `eval ${resumed?.id ?? ""}`,
    title: resumed ? `Resume ${resumed.alias}` : "Start an eval run",
    fields: [...(resumed ? [] : fresh), { name: "budget", label: "Budget", placeholder }],
    verb: () => "see the cost",
    async submit({ agents: names = agents ?? "", file = resumed?.file ?? "", budget = "" }) {
      const usd = budget.trim() === "" ? undefined : Number(budget.replace("$", ""));
      if (usd !== undefined && !(usd > 0 && Number.isFinite(usd)))
        throw new UsageError("A budget is an amount in dollars, such as 20.");
      const found = await cockpit.client.request("eval.cases", { file: file.trim() || undefined });
      if (!found) throw new UsageError(NO_CASES);
      const cases = found.cases.filter(({ id }) => resumed?.cases.includes(id) ?? true);
      const chosen = (names.match(/[^\s,]+/g) ?? [DEFAULT_AGENT]).map((agent) => ({ agent }));
      await offerRun(cockpit, { file: found.file, cases, agents: chosen, usd }, { resumes: resumed?.alias });
    },
  });
}

/** Shows the cost, asks, and follows the run. One that is already finished is only shown. */
export function offerRun(
  cockpit: Cockpit,
  request: EvalRequest,
  { resumes, onEnd }: { resumes?: string; onEnd?: OnEnd },
): Promise<void> {
  return showWhenReady(cockpit, cockpit.client.request("eval.estimate", request), (estimate) => {
    const earlier = Object.values(cockpit.store.getState().engine.evals).find(
      ({ alias }) => alias === estimate.run,
    );
    if (earlier && tasksLeft(earlier) === 0) {
      showRun(cockpit, earlier);
      hint(cockpit, `${earlier.alias} has given these cases to these agents.`);
      return onEnd?.(evalReport(earlier));
    }
    const isOther = resumes !== undefined && resumes !== estimate.run;
    const lines = [
      ...(isOther ? [`${resumes} had other cases, agents or models than these, and cannot go on here.`] : []),
      ...evalEstimateLines(estimate, { hasFlags: false }),
      "Quitting the cockpit pauses it.",
    ];
    confirmAfterReply(cockpit, {
      title: earlier ? `Resume ${earlier.alias}?` : "Start this run?",
      text: lines.join("\n"),
      proceed: () =>
        void attempt(cockpit, () => follow(cockpit, { ...request, usd: estimate.budget }, onEnd)),
    });
  });
}

/** Opens the run's page when it has started, unless the person has gone elsewhere. */
async function follow(cockpit: Cockpit, request: EvalRequest, onEnd?: OnEnd): Promise<void> {
  const { client, store } = cockpit;
  const stayed = trackScreen(cockpit);
  const before = store.getState().engine.evals;
  let isShown = (): boolean => false;
  const unsubscribe = store.subscribe(({ engine }) => {
    const run = Object.values(engine.evals).find(
      (each) => each !== before[each.id] && each.file === request.file,
    );
    if (!run) return;
    unsubscribe();
    if (!stayed()) return;
    if (store.getState().pager?.title !== titleOf(run)) stackPage(cockpit, () => showRun(cockpit, run));
    isShown = trackScreen(cockpit);
  });
  const report = await client.request("eval.run", request).finally(unsubscribe);
  if (isShown()) return onEnd?.(report);
  const open = (): void => {
    const run = Object.values(store.getState().engine.evals).find(({ alias }) => alias === report.run);
    if (run) showRun(cockpit, run);
    onEnd?.(report);
  };
  store.setState({ deferred: { label: `${report.run} has ended`, open } });
}
