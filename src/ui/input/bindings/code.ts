import { composeComparison, confirmReview, showAgents, showRatings } from "../../actions/agents.ts";
import { composeCodeSearch, composeGraph, showIndex } from "../../actions/code.ts";
import { composeTrace, composeWhy, showDeployments, showJournal } from "../../actions/lineage.ts";
import { ANY_PAGE as modes, section } from "./binding.ts";

export const CODE = section("Code and its past", "code", {
  search: { keys: ["F"], help: "Search the code", modes, run: composeCodeSearch },
  graph: { keys: [], help: "Show callers, callees or a chain", modes, run: composeGraph },
  index: { keys: [], help: "Show the state of the index", modes, run: showIndex },
  why: { keys: ["W"], help: "Ask why a line is there", modes, run: composeWhy },
  trace: { keys: ["T"], help: "Trace a deployment or error", modes, run: composeTrace },
  deployments: { keys: [], help: "List deployments", modes, run: showDeployments },
  journal: { keys: [], help: "Read what sessions learnt", modes, run: showJournal },
  agents: { keys: [], help: "List agents and versions", modes, run: showAgents },
  compare: { keys: [], help: "Compare agent versions", modes, run: composeComparison },
  review: { keys: [], help: "Have sessions rated", modes, run: confirmReview },
  ratings: { keys: [], help: "List ratings and proposals", modes, run: showRatings },
});
