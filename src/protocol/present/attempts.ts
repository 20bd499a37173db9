import { type AttemptView, authorsOf, CRITERIA, separating } from "../attempts.ts";
import { PROOF_LABELS } from "../proof.ts";
import { isFinished } from "../state.ts";
import { dollars, plural, someOf, tableLines } from "../text.ts";

// The table of a task's attempts, and what it shows. All of it is raw text: pass it through `printable`.

const CROSSINGS = {
  fails: "fails",
  breaks: "breaks",
  disputed: "disputes",
  passes: "passes",
  unfit: "n/a",
} as const;

export function raceProgress(attempts: AttemptView[]): string {
  return `${attempts.filter(({ state }) => isFinished(state)).length} of ${attempts.length} attempts ended`;
}

/** Such as "verified", "no changes" or "running". */
export function attemptStatus({ state, size, verified }: AttemptView): string {
  if (state !== "done") return state;
  return size?.files === 0 ? "no changes" : verified ? "verified" : "not verified";
}

/** A heading, and a row for each attempt. An empty column is left out. */
export function attemptCells(attempts: AttemptView[]): string[][] {
  const differ = (of: (attempt: AttemptView) => string): boolean => new Set(attempts.map(of)).size > 1;
  const named = differ(({ agent }) => agent) ? "agent" : differ(({ model }) => model) ? "model" : null;
  const columns: [string, (attempt: AttemptView) => string][] = [
    ["#", ({ id, picked }) => (picked ? `${id} picked` : id)],
    [named ?? "", (attempt) => (named ? attempt[named] : "")],
    ["status", attemptStatus],
    ["its new tests", ({ tests }) => (tests ? PROOF_LABELS[tests] : "")],
    ["others' tests", crossingsOf],
    ["findings", ({ findings }) => String(findings.length || "")],
    ["size", ({ size }) => (size ? `+${size.added} -${size.removed}` : "")],
    ["cost", ({ usd }) => dollars(usd)],
  ];
  const shown = columns.filter(([, cell]) => attempts.some((attempt) => cell(attempt) !== ""));
  return [shown.map(([name]) => name), ...attempts.map((attempt) => shown.map(([, cell]) => cell(attempt)))];
}

/** The table, and under it what decides its order. */
export function attemptLines(attempts: AttemptView[]): string[] {
  if (attempts.length === 0) return [];
  const details = attempts.flatMap((attempt) =>
    attemptDetails(attempt).map((line) => `${attempt.id}: ${line}`),
  );
  return [...tableLines(attemptCells(attempts)), ...rankingLines(attempts), ...details];
}

/** What an attempt's row has no room for. */
export function attemptDetails({ state, reason, against, tests, findings }: AttemptView): string[] {
  const crossings = Object.entries(against).flatMap(([author, { outcome, failures }]) => {
    const which = failures.length > 0 ? `: ${someOf(failures, 3)}` : ".";
    return {
      passes: [],
      fails: [`Fails attempt ${author}'s tests${which}`],
      disputed: [`Fails attempt ${author}'s tests, which are disputed${which}`],
      breaks: [`Fails tests of attempt ${author} that pass without either change${which}`],
      unfit: [`Attempt ${author}'s tests need names that this one lacks, so they do not count.`],
      unknown: [`Attempt ${author}'s tests gave no clear result on it.`],
    }[outcome];
  });
  return [
    ...(state !== "done" && reason !== null ? [reason] : []),
    ...(tests === "missing" ? ["Without its change, its tests fail only over a missing file or name."] : []),
    ...crossings,
    ...findings,
  ];
}

/** Why the first is first, or that nothing makes it so. Empty until they are compared. */
export function rankingLines(attempts: AttemptView[]): string[] {
  const [best, next] = attempts;
  if (!best?.size || !next) return [];
  if (best.size.files === 0) return ["No attempt has finished with a change."];
  const isWeak = (other: AttemptView): boolean =>
    [undefined, "size", "cost"].includes(separating(best, other));
  const tied = attempts.filter(isWeak).map(({ id }) => id);
  const disputed = new Set(attempts.flatMap((attempt) => authorsOf(attempt, "disputed")));
  return [
    tied.length > 1
      ? `Nothing separates attempts ${listOf(tied)} but size and cost, which are weak evidence. Read the diffs.`
      : `Attempt ${best.id} is first: ${advantage(best, next, attempts)}`,
    ...(disputed.size > 0
      ? [
          `The attempts' tests contradict each other, so those of ${listOf([...disputed])} do not count. Read which ask for the right thing.`,
        ]
      : []),
    ...(best.verified ? [] : ["No attempt is verified."]),
  ];
}

function advantage(best: AttemptView, next: AttemptView, all: AttemptView[]): string {
  switch (separating(best, next)) {
    case "standing": {
      const { state, size } = next;
      const why =
        state === "failed"
          ? "failed"
          : state !== "done"
            ? `is ${state}`
            : size?.files
              ? "is not verified"
              : "changes nothing";
      return `attempt ${next.id} ${why}.`;
    }
    case "fails": {
      const authors = authorsOf(next, "fails").filter((id) => best.against[id]?.outcome !== "fails");
      const isConfirmed = all.some(({ against }) => authors.some((id) => against[id]?.outcome === "passes"));
      const doubt = isConfirmed
        ? ""
        : " Only their author passes them, so see that they ask for the right thing.";
      return `attempt ${next.id} fails the new tests of ${listOf(authors)}.${doubt}`;
    }
    case "tests":
      return best.tests === "fail"
        ? `its new tests fail without its change, and attempt ${next.id} has no such tests.`
        : `it has new tests that need its change, and attempt ${next.id} has none. That is weak evidence.`;
    case "breaks":
      return `attempt ${next.id} breaks what the tests of ${listOf(authorsOf(next, "breaks"))} expect to stay as it was.`;
    default:
      return `the tests do not separate it from attempt ${next.id}, which has ${plural(CRITERIA.findings(next), "finding")}.`;
  }
}

function crossingsOf(attempt: AttemptView): string {
  return (Object.keys(CROSSINGS) as (keyof typeof CROSSINGS)[])
    .map((outcome) => [CROSSINGS[outcome], authorsOf(attempt, outcome).join()])
    .flatMap(([word, ids]) => (ids ? `${word} ${ids}` : []))
    .join("; ");
}

function listOf(ids: string[]): string {
  return ids
    .toSorted()
    .join(", ")
    .replace(/, (?=[^,]*$)/, " and ");
}
