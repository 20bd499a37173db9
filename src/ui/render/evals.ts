// Eval runs as pages: a project's list, and one run with each case's outcome by agent. They follow the engine's state.
import { evalReport } from "../../protocol/eval-report.ts";
import { type EvalResult, type EvalRun, isSettled, spentByRun, tasksOfRun } from "../../protocol/evals.ts";
import { agentLabel, differenceLines } from "../../protocol/present/evals.ts";
import { shortId } from "../../protocol/present/lineage.ts";
import { isActive, type State } from "../../protocol/state.ts";
import { dollars, plural, shorten, tableLines } from "../../protocol/text.ts";
import { type Block, lineBlocks } from "../state/sheet.ts";
import type { CockpitState } from "../state/store.ts";
import { dim, padded, paragraph, safeLine, type Style, styled, truncate, widthOf } from "../text/lines.ts";

const MAX_ID_WIDTH = 28;

type Standing = EvalResult["outcome"] | "working" | "waiting";

const MARKS: Record<Standing, [glyph: string, style: Style]> = {
  solved: ["✓", "green"],
  failed: ["✗", "red"],
  broken: ["⊘", "yellow"],
  unfinished: ["‖", "yellow"],
  ungraded: ["○", "dim"],
  working: ["●", "cyan"],
  waiting: ["·", "dim"],
};

/** The newest first. */
export function projectRuns({ engine, project }: CockpitState): EvalRun[] {
  return Object.values(engine.evals)
    .filter(({ root }) => root === project?.root)
    .reverse();
}

export function tasksLeft({ cases, agents, results }: EvalRun): number {
  return cases.length * agents.length - results.filter(isSettled).length;
}

export function runEntry(engine: State, run: EvalRun, width: number, action: Block["action"]): Block {
  const solved = evalReport(run).agents.map(
    (agent) => `${agentLabel(agent)} solved ${agent.solved} of ${agent.solved + agent.failed}`,
  );
  const [head, figures] = [`${run.alias}  ${progressLine(engine, run)}`, solved.join(" · ")];
  const rows = [
    ...paragraph(head, width, "bold"),
    ...paragraph(figures, width - 4).map((row) => `    ${row}`),
  ];
  return { key: run.id, rows: ["", ...rows], text: `${head}\n${figures}`, action, oneStop: true };
}

export function runBlocks(
  engine: State,
  run: EvalRun,
  width: number,
  actions: { top: Block["action"]; onCase: (id: string) => Block["action"] },
): Block[] {
  const report = evalReport(run);
  const table = [
    ["", "agent", "solved", "cost", "turns", "time", "model", "version"],
    ...report.agents.map((agent, place) => [
      String(place + 1),
      agentLabel(agent),
      `${agent.solved} of ${agent.solved + agent.failed}`,
      dollars(agent.usd),
      String(agent.turns),
      agent.seconds < 120 ? `${Math.round(agent.seconds)} s` : `${Math.round(agent.seconds / 60)} min`,
      agent.model,
      shortId(agent.versions[0] ?? "-"),
    ]),
  ];
  // The last columns give way on a narrow screen.
  const layouts = [8, 7, 6].map((columns) => tableLines(table.map((row) => row.slice(0, columns))));
  const [heads = "", ...rows] =
    layouts.find((lines) => lines.every((line) => widthOf(line) <= width)) ?? layouts.at(-1) ?? [];
  const differences = report.comparisons.flatMap((comparison) => [
    "",
    ...differenceLines(report, comparison),
  ]);
  const summary = [
    ...lineBlocks("progress", [progressLine(engine, run), ""], width, "bold"),
    ...lineBlocks("heads", [heads], width, "dim"),
    ...lineBlocks("report", [...rows, ...differences, ""], width),
  ];
  return [
    ...summary.map((block) => ({ ...block, action: actions.top })),
    ...caseBlocks(engine, run, width, actions.onCase),
  ];
}

function progressLine(engine: State, run: EvalRun): string {
  const [all, left] = [run.cases.length * run.agents.length, tasksLeft(run)];
  const working = tasksOfRun(engine, run.id).filter(({ state }) => isActive(state)).length;
  return [
    `${plural(run.cases.length, "case")} of ${run.file.slice(run.file.lastIndexOf("/") + 1)}`,
    left === 0 ? "finished" : `${all - left} of ${all} done`,
    ...(working > 0 ? [`${working} at work`] : []),
    `${dollars(spentByRun(engine, run.id))} of ${dollars(run.usd)}`,
  ].join(" · ");
}

/** A column for each agent, under its number. Where the words do not fit, marks stand alone, with a legend. */
function caseBlocks(
  engine: State,
  run: EvalRun,
  width: number,
  onCase: (id: string) => Block["action"],
): Block[] {
  const tasks = tasksOfRun(engine, run.id);
  const titles = new Map(tasks.map((task) => [task.eval?.agent === null ? "" : task.eval?.case, task.title]));
  const standings = new Map<string, Standing>(
    run.results.map((result) => [`${result.agent} ${result.case}`, result.outcome]),
  );
  for (const { eval: part, state } of tasks)
    if (part && isActive(state)) standings.set(`${part.agent} ${part.case}`, "working");

  const idWidth = Math.min(MAX_ID_WIDTH, Math.max(4, ...run.cases.map(widthOf))) + 2;
  const wordWidth = "‖ unfinished  ".length;
  const hasWords = idWidth + wordWidth * run.agents.length <= width;
  const rowOf = (id: string, cells: string[], last: string): string => {
    const columns = cells.map((cell) => padded(cell, hasWords ? wordWidth : 3));
    const start = padded(truncate(safeLine(id), idWidth - 2), idWidth) + columns.join("");
    return width - widthOf(start) < 10 ? start.trimEnd() : truncate(start + last, width);
  };

  const numbers = run.agents.map((_, place) => String(place + 1));
  const heads = rowOf("case", numbers, "goal");
  const legend = Object.entries(MARKS).map(([word, [glyph]]) => `${glyph} ${word}`);
  return [
    { key: "cases", rows: [dim(heads)], text: heads, landmark: true },
    ...run.cases.map((id): Block => {
      const own = run.agents.map((_, place) => standings.get(`${place} ${id}`) ?? "waiting");
      const cells = own.map((standing) => {
        const [glyph, style] = MARKS[standing];
        return styled(hasWords ? `${glyph} ${standing}` : glyph, style);
      });
      const title = shorten(titles.get(id) ?? "", width);
      const text = [id, ...own, title].join("  ");
      return { key: `case ${id}`, rows: [rowOf(id, cells, dim(safeLine(title)))], text, action: onCase(id) };
    }),
    ...(hasWords ? [] : lineBlocks("legend", ["", legend.join("  ")], width, "dim")),
  ];
}
