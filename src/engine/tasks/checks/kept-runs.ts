import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Task } from "../../../protocol/state.ts";
import { removeOldFiles } from "../../base/folders.ts";
import { parseJsonc } from "../../base/formats.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { isLocalHost, parseAuthority } from "../../services/network/hosts.ts";
import { type CheckInputs, digestOf, gatherCheckInputs } from "../../workspace/sandbox-inputs.ts";
import type { Job } from "../job.ts";
import { runWatched, type TestRun, type Watch } from "./run.ts";

// Keeps how a run of a check ended, in a file that is named after all that it depends on. Such a file is a cache:
// without it, the check is run again.

/** Packages that no lock file pins move on, and so do the machine's own tools. */
const KEPT_MS = 24 * 3_600_000;

const count = z.number();
const StoredRun = z.object({
  at: z.number(),
  /** The test files that were watched, and whether the canary was to be tried. */
  watched: z.array(z.string()),
  triedCanary: z.boolean(),
  /** It is the second of two that failed, and names only the tests that failed in both. */
  confirmed: z.boolean().optional(),
  outcome: z.enum(["passed", "failed"]),
  command: z.string(),
  exitCode: z.number().nullable(),
  report: z.string(),
  wantedHost: z.boolean().optional(),
  failedSetup: z.boolean(),
  failures: z.object({ tests: z.array(z.string()), lines: z.array(z.string()) }),
  counts: z.object({ passed: count, failed: count, skipped: count }),
  read: z.array(z.string()).nullable(),
  rewritten: z.array(z.string()),
  noticesCanary: z.boolean().nullable(),
});

type KeptRun = z.infer<typeof StoredRun>;

/** Whether a run says more of the commit than of the moment. */
export function isConclusive({ outcome, outage, wasCutShort }: TestRun): boolean {
  return outcome !== "interrupted" && !outage && !wasCutShort;
}

/** Whether two of the task's sandboxes would meet at something that they reach on this machine. */
export function sharesMachine({ binding: { sandbox } }: Task): boolean {
  const isLocal = (pattern: string): boolean => isLocalHost(parseAuthority(pattern)?.host ?? pattern);
  return sandbox.backend === "none" || sandbox.hostPorts.length > 0 || sandbox.hosts.some(isLocal);
}

/** Null when there is none, or it is too old. */
export function readKept({ clock }: Job, file: string): KeptRun | null {
  if (!existsSync(file)) return null;
  const run = StoredRun.safeParse(parseJsonc(readFileSync(file, "utf8")).value).data;
  return run && Math.abs(clock.now() - run.at) <= KEPT_MS ? run : null;
}

export async function keepRun(
  { clock }: Job,
  file: string,
  run: TestRun,
  how: Pick<KeptRun, "watched" | "triedCanary" | "confirmed">,
): Promise<void> {
  // Parsing leaves out the unmasked output.
  const stored = StoredRun.parse({ ...run, ...how, at: run.reusedFrom ?? clock.now() });
  replaceFile(file, JSON.stringify(stored), 0o600);
  await removeOldFiles(path.dirname(file), KEPT_MS);
}

/** Runs the check, unless it has passed on the same files and in the same surroundings. */
export async function runOrReuse(
  job: Job,
  commit: string,
  commands: string[],
  watch: Watch,
  signal: AbortSignal,
): Promise<TestRun> {
  const { inputs, file, kept } = await lookUp(job, commit, commands, watch);
  const reused = reusable(job, kept, watch);
  if (reused) return reused;
  const run = await runWatched(job, commit, commands, { ...watch, inputs }, signal);
  if (file === null || !isConclusive(run) || signal.aborted) return run;
  // A failure is kept only to show the check up as flaky, should it pass on these files later.
  const isSteady = run.isRepeatable && readKept(job, file)?.outcome !== "failed";
  if (run.outcome === "failed" || isSteady)
    await keepRun(job, file, run, { watched: watch.tests, triedCanary: watch.canary !== "never" }).catch(
      (error: unknown) => console.error("Could not keep a check's outcome:", error),
    );
  return run;
}

/** The pass that `runOrReuse` would give, if there is one. */
export async function findPass(
  job: Job,
  commit: string,
  commands: string[],
  watch: Watch,
): Promise<TestRun | null> {
  return reusable(job, (await lookUp(job, commit, commands, watch)).kept, watch);
}

/** There is no file where the outcome may depend on something that the engine cannot see. */
async function lookUp(
  job: Job,
  commit: string,
  commands: string[],
  { setup = job.setup }: Watch,
): Promise<{ inputs: CheckInputs; file: string | null; kept: KeptRun | null }> {
  const { task, store } = job;
  const [inputs, tree] = await Promise.all([gatherCheckInputs(job), store.treeOf(commit)]);
  const hasHostPorts = sharesMachine(task) || Boolean(inputs.network?.hostPorts.length);
  // An eval measures, so each of its runs counts.
  if (hasHostPorts || inputs.tools === null || task.eval) return { inputs, file: null, kept: null };
  const file = path.join(store.folder, "..", "passes", `${digestOf(inputs, [tree, setup, commands])}.json`);
  return { inputs, file, kept: readKept(job, file) };
}

function reusable({ journal, task }: Job, kept: KeptRun | null, { tests, canary }: Watch): TestRun | null {
  if (kept?.outcome !== "passed") return null;
  // By setting the check, even to what it was, the person asks for a new run.
  if (journal.eventsOfType(task.id, "task.check_changed").some(({ at }) => at >= kept.at)) return null;
  const sawTests = tests.length === 0 || isDeepStrictEqual(kept.watched, tests);
  const answers = sawTests && (kept.triedCanary || canary === "never");
  return answers ? { ...kept, output: kept.report, reusedFrom: kept.at } : null;
}
