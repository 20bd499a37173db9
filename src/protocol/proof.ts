import { z } from "zod";
import { someOf } from "./text.ts";
import { CommitId } from "./values.ts";

// Whether a change's new tests fail without the rest of it.

/** One command on one tree, in a clean sandbox. A failure is run twice, and only what repeats counts. */
export const Trial = z.object({
  /** `unknown`: the set-up failed, or the run was cut short. */
  outcome: z.enum(["passed", "failed", "flaky", "unknown"]),
  /** `isMissing`: only for want of a file or a name. Where the runner names no test, there is one without a name. */
  failures: z.array(z.object({ name: z.string(), isMissing: z.boolean() })),
});
export type Trial = z.infer<typeof Trial>;

export const Proof = z.object({
  /** The work that this is true of. */
  commit: CommitId,
  /** What its new tests do without it. `missing`: they fail, but only for want of a file or a name. */
  verdict: z.enum(["fail", "missing", "pass", "none", "flaky", "unknown"]),
  /** The new and changed tests. */
  files: z.array(z.string()),
  /** What ran them. */
  command: z.string().nullable(),
  /** The first of those that fail without it, where the runner names them. */
  failures: z.array(z.string()),
});
export type Proof = z.infer<typeof Proof>;

export const PROOF_LABELS: Record<Proof["verdict"], string> = {
  fail: "fail without it",
  missing: "error without it",
  pass: "pass without it",
  none: "none",
  flaky: "flaky",
  unknown: "not run",
};

/** Raw text. */
export function proofInWords({ verdict, files, failures }: Proof): string {
  const tests = `Its new tests (${someOf(files, 3)})`;
  return {
    fail: `${tests} fail without the change${failures.length > 0 ? `: ${someOf(failures, 3)}` : "."}`,
    missing: `${tests} fail without the change, but only because a file or a name is missing.`,
    pass: `${tests} pass without the change too, so they do not show that it works.`,
    none: "The change has no new tests.",
    flaky: `${tests}, or others that ran with them, are flaky: two runs on the same files differed.`,
    unknown: `${tests} could not be tried: no command was found that runs them and passes with the change.`,
  }[verdict];
}
