// Turns one change of the history into a case, or says why it makes none.
import type { Params, Results } from "../../../protocol/commands.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { readLog } from "../../services/git/commits.ts";
import { isTestFile } from "../../tasks/checks/roles.ts";
import { addedCode } from "./answer.ts";
import { environmentsOf } from "./environment.ts";
import { goalOf } from "./goal.ts";
import { type Case, prove, withHiddenTests } from "./grading.ts";
import { taskOf } from "./history.ts";
import type { Workbench } from "./workbench.ts";

const MAX_ADDED_LINES = 500;

/** An error with one change, such as a Dockerfile that it lacks, must not keep the older ones from being tried. */
export function makeCase(
  bench: Workbench,
  change: Params<"eval.prove">,
  signal: AbortSignal,
): Promise<Results["eval.prove"]> {
  return tryChange(bench, change, signal).catch((error: unknown) => {
    signal.throwIfAborted();
    const problem = bench.context.services.secrets.mask(headline(messageOf(error), 400));
    return { passedOver: "error", task: null, problem };
  });
}

async function tryChange(
  bench: Workbench,
  { commit, base, ...given }: Params<"eval.prove">,
  signal: AbortSignal,
): Promise<Results["eval.prove"]> {
  const { store, context } = bench;
  const tried: Case = { id: commit.slice(0, 12), goal: "", commit, base };
  await bench.take(commit, base);
  const [landed = ""] = (await readLog(store, ["--max-count=1", commit])).map(taskOf);
  const checkedWith = context.services.journal.state.tasks[landed]?.check;
  const environments = await environmentsOf(store, { base, commit, checkedWith, ...given }, bench.commands);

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
