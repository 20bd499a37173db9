import { z } from "zod";
import { CaseLine, type OwnCase } from "../eval-cases.ts";
import type { EvalReport } from "../eval-report.ts";
import { CommitId, Provider } from "../values.ts";

// Commands that make eval cases from a repository's history, and give them to agents.

const MAX_AGENTS = 8;

const EvalRequest = z.object({
  /** Where the cases were read from. */
  file: z.string(),
  cases: z.array(CaseLine).min(1, "The file has no cases. `pitwall eval make` finds some."),
  /** `instructions` take the place of those in the agent's file, for this run alone. */
  agents: z
    .array(z.object({ agent: z.string(), instructions: z.string().optional() }))
    .min(1)
    .max(MAX_AGENTS, `A run takes at most ${MAX_AGENTS} agents.`),
  /** For every agent, in place of its own. */
  model: z.string().optional(),
  provider: Provider.optional(),
  /** The budget of the whole run. */
  usd: z.number().positive().optional(),
  /** A new run, though there is one of these cases and agents. */
  again: z.boolean().optional(),
});
export type EvalRequest = z.infer<typeof EvalRequest>;

export const EVAL_COMMANDS = {
  /** The changes in HEAD's history, newest first. It runs nothing. */
  "eval.candidates": z.object({}),
  /** Tries one of them in sandboxes. */
  "eval.prove": z.object({
    commit: CommitId,
    base: CommitId,
    setup: z.string().optional(),
    check: z.string().optional(),
  }),
  /** Reads a file of cases on the engine's machine. Without `file`: the project's own, or null if it has none. */
  "eval.cases": z.object({ file: z.string().max(4096).optional() }),
  /** Checks the cases and the agents, and spends nothing. */
  "eval.estimate": EvalRequest,
  /** Starts or resumes the run, and answers when it has ended or stopped. It is paused if the client leaves. */
  "eval.run": EvalRequest,
  /** By default, the latest of this repository. */
  "eval.report": z.object({ run: z.string().max(100).optional() }),
  /** `agent` is a place in the run's `agents`. */
  "eval.predictions": z.object({ run: z.string().max(100), agent: z.int().min(0) }),
};

export interface EvalResults {
  "eval.candidates": { changes: Candidate[]; atOnce: number };
  "eval.prove": { case: OwnCase } | { passedOver: PassedOver; task: string | null; problem?: string };
  "eval.cases": { file: string; cases: CaseLine[] } | null;
  "eval.estimate": EvalEstimate;
  "eval.run": EvalReport;
  "eval.report": EvalReport;
  "eval.predictions": Prediction[];
}

export const PASSED_OVER = {
  merge: "a merge, whose commits are tried one by one",
  root: "nothing comes before it",
  revert: "a revert, whose answer is in the history",
  noTests: "changes no test",
  noCode: "changes only tests",
  large: "too large for one task",
  noCheck: "no check is known for it",
  setup: "the set-up fails",
  passesBefore: "its tests pass without the change",
  failsAfter: "its tests do not pass with the change",
  released: "the set-up installs a later release, which has the fix",
  flaky: "its tests are flaky",
  noGoal: "its message says too little",
  error: "it could not be tried",
} as const;

export type PassedOver = keyof typeof PASSED_OVER;

/** A commit, or the commits of one task. */
export type Candidate = { commit: string; subject: string } & ({ base: string } | { passedOver: PassedOver });

export interface EvalEstimate {
  /** The run that this resumes. */
  run: string | null;
  cases: number;
  /** `tasks` are those yet to be done. `usd` is what they cost at the mean of the agent's `sample` earlier ones. */
  agents: { agent: string; model: string; tasks: number; usd: number | null; sample: number }[];
  spent: number;
  budget: number;
  notices: string[];
}

/** A line of the file that SWE-bench's harness takes. */
export interface Prediction {
  instance_id: string;
  model_name_or_path: string;
  model_patch: string;
}
