import type { Results } from "../../../../protocol/commands.ts";
import { Failure } from "../../../../protocol/failure.ts";
import type { Rating } from "../../../../protocol/commands/agents.ts";
import type { Engine } from "../../../server/engine.ts";
import { definitionOf, storeVersion } from "../agents/versions.ts";
import type { Warehouse } from "../warehouse/local.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import { apply, Edit } from "./proposals.ts";

export function ratingView({ report, decision }: Row<"ratings">): Rating {
  const { proposal, ...rating } = JSON.parse(report) as Rating;
  const state = decision === "accepted" || decision === "rejected" ? decision : "open";
  return { ...rating, proposal: proposal && { ...proposal, state } };
}

/** Accepting changes the file, and so makes the agent version that its next task will run on. */
export async function decide(
  engine: Engine,
  warehouse: Warehouse,
  id: string,
  accept: boolean,
): Promise<Results["review.decide"]> {
  const row = warehouse.get("ratings", id);
  if (!row) throw new Failure("usage", `There is no rating "${id}". \`pitwall review list\` shows them.`);
  const reviewed = warehouse.get("agent_versions", row.agent_version);
  if (row.edit === null || !reviewed) throw new Failure("failed", `${id} proposes no change.`);
  if (row.decision === "accepted") throw new Failure("failed", `${id} is already accepted.`);

  let agentVersion: string | null = null;
  if (accept) {
    const edit = Edit.parse(JSON.parse(row.edit));
    const version = await apply(engine, edit, definitionOf(reviewed));
    agentVersion = engine.journal.blobs.put(version);
    storeVersion(warehouse, { id: agentVersion, agent: edit.agent, at: timeOf(engine.clock.now()) }, version);
  }
  const decided = { ...row, decision: accept ? "accepted" : "rejected", new_version: agentVersion };
  warehouse.put("ratings", [decided]);
  return { ...ratingView(decided), agentVersion };
}
