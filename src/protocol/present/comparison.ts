// Two agent versions side by side: on the same cases where evals have tried both, and then each on its own tasks.
import type { Comparison, VersionFigures } from "../commands/agents.ts";
import { dollars, plural, someOf, tableLines } from "../text.ts";
import { differenceLines } from "./evals.ts";
import { shortId } from "./lineage.ts";

/** A comparison of fewer tasks than this says that it may be chance. */
const FEW_TASKS = 20;

const tenths = (mean: number): string => mean.toFixed(1);
const nameOf = ({ agent, version }: VersionFigures): string => `${agent} ${shortId(version)}`;

export function comparisonLines(comparison: Comparison): string[] {
  return [
    ...experimentLines(comparison),
    "",
    "Only a record, since each had its own tasks:",
    ...recordLines(comparison),
  ];
}

function experimentLines({ a, b, experiment }: Comparison): string[] {
  if (!experiment)
    return ["No experiment: no eval here has set their models or instructions against each other."];
  const sides = [experiment.a, experiment.b];
  const agents = [a, b].map(({ version }) => ({ agent: shortId(version), proposed: false }));
  return [
    `An experiment on their models and instructions, with the same cases in ${someOf(experiment.runs)}:`,
    ...tableLines([
      ["", nameOf(a), nameOf(b)],
      ["solved", ...sides.map(({ solved }) => `${solved} of ${experiment.pairs}`)],
      ["cost a case", ...sides.map(({ usdPerCase }) => dollars(usdPerCase))],
      ["turns a case", ...sides.map(({ turnsPerCase }) => tenths(turnsPerCase))],
    ]),
    ...differenceLines({ agents }, { ...experiment, a: 0, b: 1 }),
  ];
}

function recordLines({ a, b }: Comparison): string[] {
  const percent = (share: number): string => `${Math.round(share * 100)}%`;
  const row = (
    label: string,
    format: (value: number) => string,
    pick: (figures: VersionFigures) => [number | null, number],
  ): string[] => [
    label,
    ...[a, b].map(pick).map(([value, n]) => `${value === null ? "-" : format(value)} (n=${n})`),
  ];
  return [
    ...tableLines([
      ["", nameOf(a), nameOf(b)],
      row("verified", percent, (one) => [one.verifiedRate, one.checkedTasks]),
      row("cost a task", dollars, (one) => [one.usdPerTask, one.pricedTasks]),
      row("turns a task", tenths, (one) => [one.turnsPerTask, one.tasks]),
      row("lines still in HEAD", percent, (one) => [one.survivingRate, one.writtenLines]),
      row("rating, model-labelled", tenths, (one) => [one.score, one.ratings]),
    ]),
    ...[a, b].flatMap(({ version, unattributedFiles: files }) => {
      if (files === null) return [`The lines of ${shortId(version)} are too many to count.`];
      const left = `The lines of ${shortId(version)} leave out ${plural(files, "file")} that could not be attributed. The view \`unattributed\` says why.`;
      return files > 0 ? [left] : [];
    }),
    ...(Math.min(a.tasks, b.tasks) < FEW_TASKS
      ? [`With fewer than ${FEW_TASKS} tasks on a side, a difference may well be chance.`]
      : []),
  ];
}
