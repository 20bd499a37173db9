import path from "node:path";
import type { Control } from "../../../sandbox/sandbox.ts";
import type { Verdict } from "../../workspace/project-command.ts";
import type { Job } from "../job.ts";
import { onCleanCheckout, runInOrder } from "./clean-checkout.ts";
import { countTests, type TestCounts } from "./output.ts";
import { isTestFile } from "./roles.ts";

// Runs a check and watches what it does with the tests, in ways that hold for any runner.

/** Sets the access times back. A file system that keeps none fails the last step. */
const RESET_ACCESS_TIMES = `
  echo > .git/pitwall-probe
  xargs -0 touch -c -a -t 200001010000 .git/pitwall-probe
  cat .git/pitwall-probe
  [[ $(find .git/pitwall-probe -atime -2) ]]`;
const LIST_READ = `xargs -0 sh -c 'find "$@" -prune -type f -atime -2 -print0' sh`;
const LIST_REWRITTEN = `git -c core.fsmonitor=false diff --name-only -z --diff-filter=MDT "$1"`;

// The statement goes at a test's end, or before the line that may end it successfully. Where that line is
// inside a block, the statement takes the file's place.
const BREAK_TESTS = String.raw`
  failing='s/exit[ (]+[1-9][0-9]* *([);}]|$)//g'
  ending='(^|[^[:alnum:]_])(exit([ (;]|$)|exec )|__main__|^([[:alnum:]_]+\.)?(main|run[[:alnum:]_]*|finish|(test_)?done)\(|^test_done|shunit'
  while IFS= read -rd '' file && IFS= read -rd '' place && IFS= read -rd '' statement; do
    [[ -f $file ]] || continue
    line=$([[ $place == last ]] && sed -E "$failing" "$file" | grep -m 1 -nE "$ending")
    if [[ $place == whole || $line =~ ^[0-9]+:[[:space:]] ]]; then text=$statement
    elif [[ $line =~ ^[0-9]+ ]]; then
      text=$(awk -v n="$BASH_REMATCH" -v s="$statement" 'NR == n { print s } { print }' "$file")
    else text=$(cat "$file"; printf '\n%s' "$statement"); fi
    printf '%s\n' "$text" > "$file" && echo broken
  done`;

/** Only running a statement prints this, and a linter that quotes the statement does not. */
const CANARY = "pitwall-canary";
const MOST_BROKEN = 500;
/** In a compiled language, the other packages' results then come from the cache. */
const MOST_BROKEN_COMPILED = 3;

/** Statements that fail when a file is run, and tests that fail in a file that is compiled. */
const STATEMENTS: [RegExp, string][] = [
  [/\.[cm]?[jt]sx?$/, 'throw new Error("pitwall" + "-canary");'],
  [/\.py$/, 'raise RuntimeError("pitwall" + "-canary")'],
  [/\.rb$/, 'raise "pitwall" + "-canary"'],
  [/\.(ba)?sh$/, 'echo "pitwall""-canary"; exit 1'],
];
const COMPILED_TESTS: Partial<Record<string, (n: number) => string>> = {
  ".go": (n) => `func TestPitwallCanary${n}(t *testing.T) { t.Fatal("pitwall" + "-canary") }`,
  ".rs": () => '#[test]\nfn pitwall_canary() {\n    panic!("{}-canary", "pitwall");\n}',
};
const NOT_A_PROGRAM = `${CANARY} )]}`;

export interface TestRun extends Verdict {
  counts: TestCounts;
  /** The test files that the check opened. Null where the file system does not tell. */
  read: string[] | null;
  /** The test files that the set-up or the check changed. */
  rewritten: string[];
  /** Whether the check notices tests that are broken on purpose. Null when that was not tried. */
  noticesCanary: boolean | null;
}

export interface Watch {
  /** Files of test code. */
  tests: string[];
  /** When to try the canary, which runs the check a second time in the same sandbox. */
  canary: "never" | "after a pass" | "always";
}

export async function runWatched(
  job: Job,
  commit: string,
  commands: string[],
  { tests, canary }: Watch,
  signal: AbortSignal,
): Promise<TestRun> {
  const seen: Omit<TestRun, keyof Verdict> = {
    counts: countTests(""),
    read: null,
    rewritten: [],
    noticesCanary: null,
  };
  const verdict = await onCleanCheckout(job, commit, signal, async (run, control) => {
    const input = Buffer.from(tests.map((file) => `./${file}\0`).join(""));
    const list = async (script: string): Promise<string[]> => {
      const { stdout } = await control.run(script, { input, args: [commit] });
      return stdout
        .toString()
        .split("\0")
        .flatMap((file) => (file ? path.posix.normalize(file) : []));
    };
    const keepsTimes = tests.length > 0 && (await control.run(RESET_ACCESS_TIMES, { input })).exitCode === 0;
    const first = await runInOrder(run, commands);
    seen.counts = countTests(first.output);
    if (tests.length === 0 || first.outcome === "interrupted") return first;

    if (keepsTimes) seen.read = await list(LIST_READ);
    seen.rewritten = (await list(LIST_REWRITTEN)).filter(isTestFile);
    const passed = first.outcome === "passed";
    if (canary === "never" || (canary === "after a pass" && !passed)) return first;
    // A test that fails already would never reach its end.
    if (!(await breakTests(control, seen.read ?? tests, passed ? "last" : "whole"))) return first;
    const second = await runInOrder(run, commands);
    seen.noticesCanary = second.outcome === "failed" && (passed || second.output.includes(CANARY));
    return second.outcome === "interrupted" ? second : first;
  });
  return { ...verdict, ...seen };
}

/** False when none of the files is there. */
async function breakTests(control: Control, files: string[], place: "last" | "whole"): Promise<boolean> {
  let compiled = 0;
  const records = files.flatMap((file) => {
    const test = COMPILED_TESTS[path.posix.extname(file)];
    if (test) {
      const holdsTests = /_test\.go$|\.rs$/.test(file) && compiled++ < MOST_BROKEN_COMPILED;
      return holdsTests ? [[file, "added", test(compiled)]] : [];
    }
    const statement = STATEMENTS.find(([language]) => language.test(file))?.[1];
    return [[file, statement ? place : "whole", statement ?? NOT_A_PROGRAM]];
  });
  const input = records.slice(0, MOST_BROKEN).flatMap((fields) => fields.map((field) => `${field}\0`));
  return (await control.run(BREAK_TESTS, { input: Buffer.from(input.join("")) })).stdout.length > 0;
}
