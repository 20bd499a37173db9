import { call, say } from "../../src/standin/script.ts";
import { verdict } from "../lineage/shop.ts";
import { writeFiles } from "../support/world.ts";
import { MENDED, worldWithHistory } from "./history.ts";

export const AGENT_FILE = ".pitwall/agents/quick.md";
export const LESSON = "Read lib.sh first.";

/** An agent that solves the repository's one case only with the instruction that a rating proposes. */
export async function worldWithProposal() {
  const mending = [call("read", { path: "lib.sh" }), call("write", { path: "lib.sh", content: MENDED })];
  const world = await worldWithHistory({
    script({ headers, body, turn, opening }) {
      if (headers["x-pitwall-purpose"] === "rating")
        return verdict({ target: "instructions", reason: "It gave up.", new_text: LESSON });
      const mends = JSON.stringify(body.system).includes(LESSON) && opening.includes("Mend double");
      return (mends && mending[turn]) || say("That is all.");
    },
  });
  const commit = world.git("rev-parse", "HEAD");
  // Evals withhold memory, so the version that a task gets is not the one that a case gets.
  world.commit({ [AGENT_FILE]: "Be brief.\n", ".pitwall/memory.md": "- It is in shell.\n" }, "Add an agent");
  await world.json("run", "Look around", "--agent", "quick");
  const { ratings } = await world.json("review", "--yes");
  const addCases = () =>
    writeFiles(world.repo, {
      "made/history.jsonl": `${JSON.stringify({ id: "double", goal: "Mend double", commit })}\n`,
      "server-log.jsonl": '{"level":"info"}\n',
    });
  return { world, rating: ratings[0].id, addCases };
}
