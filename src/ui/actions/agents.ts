import type { Results } from "../../protocol/commands.ts";
import type { Rating } from "../../protocol/commands/agents.ts";
import type { EvalRequest } from "../../protocol/commands/evals.ts";
import type { EvalReport } from "../../protocol/eval-report.ts";
import { messageOf } from "../../protocol/failure.ts";
import { comparisonLines } from "../../protocol/present/comparison.ts";
import { differenceLines } from "../../protocol/present/evals.ts";
import {
  agentsLines,
  decisionLines,
  estimateLines,
  NO_CASES,
  ratingLines,
} from "../../protocol/present/lineage.ts";
import { plural } from "../../protocol/text.ts";
import type { Cockpit } from "../state/store.ts";
import { paragraph } from "../text/lines.ts";
import { projectRuns } from "../render/evals.ts";
import { confirmAfterReply, openForm } from "./dialogs.ts";
import { offerRun, showEvals } from "./evals.ts";
import {
  hint,
  type Item,
  showItems,
  showReport,
  showToast,
  showWhenReady,
  stackPage,
  trackScreen,
} from "./feedback.ts";

// Agent versions, their comparison, and the ratings of sessions.

const DECISIONS = [
  { value: "reject", meaning: "Nothing changes." },
  { value: "accept", meaning: "The change is made, and new tasks get a new agent version." },
];

const TRY = { value: "try", meaning: "An eval sets it against the current version. You see the cost first." };

/** What the person is told before they decide, and the run that they are offered. */
interface Decision {
  lines: string[];
  trial?: EvalRequest;
  digest?: string;
}

export function showAgents(cockpit: Cockpit): Promise<void> {
  const request = cockpit.client.request("agents.list", {});
  const action = { label: "eval runs", run: () => stackPage(cockpit, () => showEvals(cockpit)) };
  return showWhenReady(cockpit, request, (report) => {
    const runs = `Evals: ${plural(projectRuns(cockpit.store.getState()).length, "run")} in this project`;
    const items = [runs, ...agentsLines(report)].map((line) => ({ lines: [line], action }));
    showItems(cockpit, "Agents and their versions", items);
  });
}

export function openComparisonForm(cockpit: Cockpit): void {
  const placeholder = "The start of a version's hash, or an agent's name";
  openForm(cockpit, {
    id: "compare",
    title: "Compare two agent versions",
    fields: ["a", "b"].map((name) => ({ name, label: name.toUpperCase(), placeholder })),
    async submit({ a = "", b = "" }) {
      const { client } = cockpit;
      const both = Promise.all([
        client.request("agents.compare", { a, b }),
        client.request("agents.diff", { a, b }),
      ]);
      await showReport(cockpit, `${a} and ${b}`, both, ([figures, { patch }]) => [
        ...comparisonLines(figures),
        "",
        ...patch.split("\n"),
      ]);
    },
  });
}

export function confirmReview(cockpit: Cockpit): Promise<void> {
  const request = cockpit.client.request("review.estimate", {});
  return showWhenReady(cockpit, request, (estimate) => offerReview(cockpit, estimate));
}

export function showRatings(cockpit: Cockpit): Promise<void> {
  return listRatings(cockpit, cockpit.client.request("review.list", {}));
}

function offerReview(cockpit: Cockpit, estimate: Results["review.estimate"]): void {
  const { sessions, model } = estimate;
  const text = estimateLines(estimate).join("\n");
  if (sessions.length === 0) return showToast(cockpit, "notice", text);
  async function rateAll(): Promise<Rating[]> {
    for (const [index, { session }] of sessions.entries()) {
      hint(cockpit, `Rating session ${index + 1} of ${sessions.length}…`);
      await cockpit.client.request("review.rate", { session, model });
    }
    return cockpit.client.request("review.list", {});
  }
  confirmAfterReply(cockpit, {
    title: "Have a model rate these sessions?",
    text,
    proceed: () => listRatings(cockpit, rateAll()),
  });
}

function listRatings(cockpit: Cockpit, request: Promise<Rating[]>): Promise<void> {
  return showWhenReady(cockpit, request, (ratings) =>
    showItems(cockpit, "Ratings, model-labelled", ratings.map(ratingItem)),
  );
}

function ratingItem(rating: Rating): Item {
  const action = { label: "accept or reject", run: (cockpit: Cockpit) => offerDecision(cockpit, rating) };
  return {
    lines: [...ratingLines(rating), ""],
    action: rating.proposal?.state === "open" ? action : undefined,
  };
}

/** A proposal that no longer applies can still be rejected, so a failure here is only told. */
function offerDecision(cockpit: Cockpit, rating: Rating): Promise<void> {
  const { client } = cockpit;
  async function plan(): Promise<Decision> {
    const trial = await client.request("review.trial", { rating: rating.id });
    if ("reason" in trial) return { lines: [trial.reason] };
    const found = await client.request("eval.cases", {});
    if (!found) return { lines: [`It cannot be tried first. ${NO_CASES}`] };
    const lines = [`It can be tried first, on ${plural(found.cases.length, "case")} of ${found.file}.`];
    return { lines, digest: trial.digest, trial: { ...found, agents: trial.agents } };
  }
  const planned = plan().catch((error: unknown) => ({ lines: [messageOf(error)] }));
  return showWhenReady(cockpit, planned, (decision) => openDecisionForm(cockpit, rating, decision));
}

function openDecisionForm(cockpit: Cockpit, rating: Rating, { lines, trial, digest }: Decision): void {
  const { id, proposal } = rating;
  const options = trial ? [TRY, ...DECISIONS] : DECISIONS;
  function onEnd(report: EvalReport): void {
    const paired = report.comparisons.flatMap((comparison) => differenceLines(report, comparison));
    openDecisionForm(cockpit, rating, { lines: paired, digest });
  }
  openForm(cockpit, {
    id: `rating ${id} ${options.length}`,
    title: `The proposed change to ${proposal?.file}`,
    intro: (_state, width, room) => paragraph(lines.join("\n"), width).slice(0, room),
    fields: [{ name: "decision", label: "Decide", initial: options[0]?.value, options }],
    async submit({ decision }) {
      if (trial && decision === TRY.value) return offerRun(cockpit, trial, { onEnd });
      const stayed = trackScreen(cockpit);
      const accept = decision === "accept";
      const decided = await cockpit.client.request("review.decide", { rating: id, accept, digest });
      if (stayed()) await showRatings(cockpit);
      showToast(cockpit, "notice", decisionLines(decided).join("\n"));
    },
  });
}
