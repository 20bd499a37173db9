// Turns one change of the history into a case, or says why it makes none.
import type { Params, Results } from "../../../protocol/commands.ts";
import { isTestFile } from "../../tasks/checks/roles.ts";
import { addedCode } from "./answer.ts";
import { environmentsAt } from "./environment.ts";
import { goalOf } from "./goal.ts";
import { type Case, prove, withHiddenTests } from "./grading.ts";
import type { Workbench } from "./workbench.ts";

const MAX_ADDED_LINES = 500;

export async function makeCase(
  bench: Workbench,
  { commit, base, ...given }: Params<"eval.prove">,
  signal: AbortSignal,
): Promise<Results["eval.prove"]> {
  const { store, context } = bench;
  const tried: Case = { id: commit.slice(0, 12), goal: "", commit, base };
  await bench.take(commit, base);
  const environments = await environmentsAt(store, base, bench.commands, given);

  // What can be told without a sandbox comes first.
  const [likeliest] = environments;
  const unfixed = await withHiddenTests(store, tried, likeliest, base);
  if (unfixed.tests.length === 0) return { passedOver: "noTests", task: null };
  if ((await store.changedFiles(unfixed.commit, commit)).length === 0)
    return { passedOver: "noCode", task: null };
  if ((await addedCode(store, unfixed.commit, commit)).length > MAX_ADDED_LINES)
    return { passedOver: "large", task: null };

  if (likeliest.check !== null) await bench.fillCache(base, likeliest, signal);
  const proof = await prove(bench, { ...tried, ...given }, environments, signal, true);
  if ("passedOver" in proof) return { passedOver: proof.passedOver, task: proof.job?.task.alias ?? null };
  const goal = await goalOf(context.services, store, tried, proof);
  if (goal === null) return { passedOver: "noGoal", task: null };
  const { setup, check } = context.services.secrets.maskAll(proof.environment);
  // Tests that lie among other code, as in Rust, are not taken as whole files.
  return { case: { id: tried.id, goal, commit, base, setup, check, tests: proof.tests.filter(isTestFile) } };
}
