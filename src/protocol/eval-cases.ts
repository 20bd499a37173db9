// A file of cases: one JSON object on a line, either pitwall's own or an instance of SWE-bench.
import { z } from "zod";
import { messageOf, UsageError } from "./failure.ts";
import { headline } from "./text.ts";

export const MAX_CASES_MEGABYTES = 200;

const MAX_GOAL_LENGTH = 200_000;
const MAX_PROBLEMS_NAMED = 10;

const text = (most: number): z.ZodString =>
  z
    .string({ error: ({ input }) => (input === undefined ? "is missing" : "must be a string") })
    .regex(/^[^\0]*[^\s\0][^\0]*$/, "is empty, or holds a NUL")
    .max(most, `is over ${most} characters`);
const hash = text(64).regex(/^[0-9a-f]{7,64}$/, "must be a commit's hash");
const name = text(200).regex(/^[^\n]+$/, "must be one line");

export const OwnCase = z.strictObject({
  /** Its name in reports. By default, the start of `commit`. */
  id: name.optional(),
  /** What the agent is told. */
  goal: text(MAX_GOAL_LENGTH),
  /** Has the real fix and the hidden tests. */
  commit: hash,
  /** Where the agent starts. By default, the parent of `commit`. */
  base: hash.optional(),
  /** By default, found as `eval make` finds it. */
  setup: text(8000).nullish(),
  /** By default, found as `eval make` finds it. */
  check: text(8000).optional(),
  /** Files to take from `commit` for grading, besides those that pitwall knows for tests. */
  tests: z.array(text(4096), "must be a list of paths").optional(),
});
export type OwnCase = z.infer<typeof OwnCase>;

/** Its other fields are dropped, among them `hints_text`. */
export const Instance = z.object({
  instance_id: name,
  repo: text(200).regex(/^\w[\w.-]*\/(?!\.+$)[\w.-]+$/, "must be OWNER/NAME on GitHub"),
  base_commit: hash,
  problem_statement: text(MAX_GOAL_LENGTH),
  patch: z.string("must be a string").nullish(),
  test_patch: z.string("must be a string").nullish(),
});
export type Instance = z.infer<typeof Instance>;

export const CaseLine = z.object({ line: z.int(), id: name, case: z.union([OwnCase, Instance]) });
export type CaseLine = z.infer<typeof CaseLine>;

/** Throws for the lines that are malformed, and names them. */
export function parseCases(file: string, content: string): CaseLine[] {
  const cases = new Map<string, CaseLine>();
  const problems: [line: number, problem: string][] = [];
  for (const [index, written] of content.split("\n").entries()) {
    if (written.trim() === "") continue;
    const line = index + 1;
    try {
      const parsed = parseCase(written);
      const id = "instance_id" in parsed ? parsed.instance_id : (parsed.id ?? parsed.commit.slice(0, 12));
      const first = cases.get(id);
      if (first) throw new Error(`line ${first.line} has the id ${id} too`);
      cases.set(id, { line, id, case: parsed });
    } catch (error) {
      problems.push([line, messageOf(error)]);
    }
  }
  refuseLines(file, problems);
  return [...cases.values()];
}

export function refuseLines(file: string, problems: [line: number, problem: string][]): void {
  if (problems.length === 0) return;
  const more = problems.length - MAX_PROBLEMS_NAMED;
  const named = problems
    .slice(0, MAX_PROBLEMS_NAMED)
    .map(([line, problem]) => `${file}, line ${line}: ${headline(problem, 300)}.`);
  const rest = more > 0 ? [`And ${more} more.`] : [];
  throw new UsageError([...named, ...rest, "Mend or delete what is named. Nothing was started."].join("\n"));
}

function parseCase(written: string): OwnCase | Instance {
  let value: unknown;
  try {
    value = JSON.parse(written);
  } catch {
    throw new Error("it is not JSON, and a case is one JSON object on one line");
  }
  if (typeof value !== "object" || value === null || Array.isArray(value))
    throw new Error("it is not a JSON object");
  const isInstance = "instance_id" in value || "base_commit" in value;
  const { data, error } = (isInstance ? Instance : OwnCase).safeParse(value);
  if (data) return data;
  const faults = error.issues.map((issue) =>
    issue.code === "unrecognized_keys"
      ? `a case has no field ${issue.keys.join(" or ")}, only ${OwnCase.keyof().options.join(", ")}`
      : `${issue.path.join(".")} ${issue.message}`,
  );
  throw new Error(faults.join("; "));
}
