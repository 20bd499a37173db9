import type { Results } from "../../protocol/commands.ts";
import {
  type Rating,
  agentsLines,
  comparisonLines,
  decisionLines,
  estimateLines,
  ratingLines,
} from "../../protocol/lineage/agents.ts";
import type { Cockpit } from "../store.ts";
import { confirmLate } from "./confirm.ts";
import { openForm } from "./forms.ts";
import { stillHere, whenAnswered } from "./late.ts";
import { type Item, showItems } from "./pages.ts";
import { hint, showLines, tell } from "./report.ts";

const DECISIONS = [
  { value: "reject", meaning: "Nothing changes." },
  { value: "accept", meaning: "The change is made, and new tasks get a new agent version." },
];

export async function showAgents(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("agents.list", {}), (report) =>
    showLines(cockpit, "Agents and their versions", agentsLines(report)),
  );
}

export function composeComparison(cockpit: Cockpit): void {
  const placeholder = "The start of a version's hash, or an agent's name";
  openForm(cockpit, {
    id: "compare",
    title: "Compare two agent versions",
    fields: () => ["a", "b"].map((name) => ({ name, label: name.toUpperCase(), initial: "", placeholder })),
    async submit({ a = "", b = "" }) {
      const { client } = cockpit;
      const both = Promise.all([
        client.request("agents.compare", { a, b }),
        client.request("agents.diff", { a, b }),
      ]);
      await whenAnswered(cockpit, both, ([figures, { patch }]) =>
        showLines(cockpit, `${a} and ${b}`, [...comparisonLines(figures), "", ...patch.split("\n")]),
      );
    },
  });
}

export async function confirmReview(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("review.estimate", {}), (estimate) =>
    offerReview(cockpit, estimate),
  );
}

function offerReview(cockpit: Cockpit, estimate: Results["review.estimate"]): void {
  const { sessions, model } = estimate;
  const text = estimateLines(estimate).join("\n");
  if (sessions.length === 0) return tell(cockpit, "notice", text);
  async function rateAll(): Promise<Rating[]> {
    for (const [index, { session }] of sessions.entries()) {
      hint(cockpit, `Rating session ${index + 1} of ${sessions.length}…`);
      await cockpit.client.request("review.rate", { session, model });
    }
    return cockpit.client.request("review.list", {});
  }
  confirmLate(cockpit, {
    title: "Have a model rate these sessions?",
    text,
    proceed: () => whenAnswered(cockpit, rateAll(), (ratings) => listRatings(cockpit, ratings)),
  });
}

export async function showRatings(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("review.list", {}), (ratings) =>
    listRatings(cockpit, ratings),
  );
}

function listRatings(cockpit: Cockpit, ratings: Rating[]): void {
  const items = ratings.map((rating): Item => ({
    lines: [...ratingLines(rating), ""],
    action:
      rating.proposal?.state === "open"
        ? { label: "accept or reject", run: () => composeDecision(cockpit, rating) }
        : undefined,
  }));
  showItems(cockpit, "Ratings, model-labelled", items);
}

function composeDecision(cockpit: Cockpit, { id, proposal }: Rating): void {
  openForm(cockpit, {
    id: `rating ${id}`,
    title: `The proposed change to ${proposal?.file}`,
    fields: () => [{ name: "decision", label: "Decide", initial: "reject", options: DECISIONS }],
    async submit({ decision }) {
      const stayed = stillHere(cockpit);
      const decided = await cockpit.client.request("review.decide", {
        rating: id,
        accept: decision === "accept",
      });
      if (stayed()) await showRatings(cockpit);
      tell(cockpit, "notice", decisionLines(decided).join("\n"));
    },
  });
}
