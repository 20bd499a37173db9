import type { Results } from "../../protocol/commands.ts";
import type { Rating } from "../../protocol/commands/agents.ts";
import {
  agentsLines,
  comparisonLines,
  decisionLines,
  estimateLines,
  ratingLines,
} from "../../protocol/present/lineage.ts";
import type { Cockpit } from "../state/store.ts";
import { confirmAfterReply, openForm } from "./dialogs.ts";
import { hint, type Item, showItems, showReport, showToast, showWhenReady, trackScreen } from "./feedback.ts";

// Agent versions, their comparison, and the ratings of sessions.

const DECISIONS = [
  { value: "reject", meaning: "Nothing changes." },
  { value: "accept", meaning: "The change is made, and new tasks get a new agent version." },
];

export function showAgents(cockpit: Cockpit): Promise<void> {
  const request = cockpit.client.request("agents.list", {});
  return showReport(cockpit, "Agents and their versions", request, agentsLines);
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
  const action = { label: "accept or reject", run: (cockpit: Cockpit) => openDecisionForm(cockpit, rating) };
  return {
    lines: [...ratingLines(rating), ""],
    action: rating.proposal?.state === "open" ? action : undefined,
  };
}

function openDecisionForm(cockpit: Cockpit, { id, proposal }: Rating): void {
  openForm(cockpit, {
    id: `rating ${id}`,
    title: `The proposed change to ${proposal?.file}`,
    fields: [{ name: "decision", label: "Decide", initial: "reject", options: DECISIONS }],
    async submit({ decision }) {
      const stayed = trackScreen(cockpit);
      const accept = decision === "accept";
      const decided = await cockpit.client.request("review.decide", { rating: id, accept });
      if (stayed()) await showRatings(cockpit);
      showToast(cockpit, "notice", decisionLines(decided).join("\n"));
    },
  });
}
