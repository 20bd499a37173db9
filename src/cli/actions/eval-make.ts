import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import path from "node:path";
import { readTextFile } from "../../engine/base/encoding.ts";
import type { Client } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import { type Candidate, PASSED_OVER, type PassedOver } from "../../protocol/commands/evals.ts";
import { MAX_CASES_MEGABYTES, parseCases } from "../../protocol/eval-cases.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { plural, tableLines } from "../../protocol/text.ts";
import { EXIT, type JsonOption, printReport, printStderr, toJson } from "../shared/output.ts";

/** After this many changes in a row that cannot be set up or checked, older ones would fare no better. */
const MAX_BROKEN = 10;
const BROKEN: PassedOver[] = ["noCheck", "setup", "failsAfter", "error"];
const GIVE_COMMANDS =
  "Give --setup and --check commands that work without a secret, and need a network only to set up.";

export interface MakeOptions extends JsonOption {
  out: string;
  limit: number;
  setup?: string;
  check?: string;
}

interface Made {
  file: string;
  /** All that the file has now. */
  cases: number;
  added: number;
  /** `task`'s log shows the first such change being tried. */
  passedOver: { reason: PassedOver; count: number; task: string | null }[];
  /** Why it ended short of the limit. */
  stopped: "history" | "broken" | "interrupted" | null;
}

type Outcome = Results["eval.prove"];

/** Each case is added to the file as soon as it is proved, so that an interrupt loses none. */
export async function makeCases(client: Client, options: MakeOptions): Promise<void> {
  const { out: file, limit, setup, check } = options;
  const text = existsSync(file) ? readTextFile(file, MAX_CASES_MEGABYTES) : "";
  const known = parseCases(file, text).map((line) => ("commit" in line.case ? line.case.commit : line.id));
  const made: Made = { file, cases: known.length, added: 0, passedOver: [], stopped: null };
  const { changes, atOnce } = await client.request("eval.candidates", {});
  const queue = changes.filter(({ commit }) => !known.some((each) => commit.startsWith(each)));
  append(file, /[^\n]$/.test(text) ? "\n" : "");

  const report = (): void => printReport(options, made, madeLines);
  process.once("SIGINT", () => {
    made.stopped = "interrupted";
    report();
    process.kill(process.pid, "SIGINT");
  });

  // Several are tried at once, and taken in the history's order.
  const trying: { change: Candidate; outcome: Promise<Outcome> }[] = [];
  const inSandboxes = (): number => trying.filter(({ change }) => "base" in change).length;
  const start = (change: Candidate): Promise<Outcome> =>
    "base" in change
      ? client.request("eval.prove", { commit: change.commit, base: change.base, setup, check })
      : Promise.resolve({ passedOver: change.passedOver, task: null });
  if (made.cases < limit)
    printStderr(`Looking through ${plural(queue.length, "change")}, newest first.`, "dim");
  for (let broken = 0; made.cases < limit && !made.stopped;) {
    for (let change; inSandboxes() < Math.min(atOnce, limit - made.cases) && (change = queue.shift());) {
      const outcome = start(change);
      // It is awaited in its turn, unless the loop has ended.
      outcome.catch(() => undefined);
      trying.push({ change, outcome });
    }
    const next = trying.shift();
    if (!next) {
      made.stopped = "history";
      break;
    }
    const outcome = await next.outcome;
    if ("case" in outcome) {
      append(file, `${toJson(outcome.case, 0)}\n`);
      [made.cases, made.added, broken] = [made.cases + 1, made.added + 1, 0];
    } else {
      tally(made, outcome);
      if (BROKEN.includes(outcome.passedOver) && ++broken >= MAX_BROKEN) made.stopped = "broken";
    }
    const verdict =
      "case" in outcome
        ? `case ${made.cases} of ${limit}`
        : (outcome.problem ?? PASSED_OVER[outcome.passedOver]);
    const { commit, subject } = next.change;
    if ("base" in next.change)
      printStderr(`${commit.slice(0, 12)} ${subject}: ${verdict}`, "case" in outcome ? undefined : "dim");
  }
  report();
  if (made.cases === 0) process.exitCode = EXIT.failed;
}

function append(file: string, text: string): void {
  try {
    mkdirSync(path.dirname(file), { recursive: true });
    appendFileSync(file, text);
  } catch (error) {
    throw new UsageError(`Cannot write ${file}: ${messageOf(error)}. Give another file to --out.`);
  }
}

function tally(
  { passedOver }: Made,
  { passedOver: reason, task }: Exclude<Outcome, { case: unknown }>,
): void {
  const row = passedOver.find((each) => each.reason === reason);
  if (row) row.count++;
  else passedOver.push({ reason, count: 1, task });
  passedOver.sort((a, b) => b.count - a.count);
}

function madeLines({ file, cases, added, passedOver, stopped }: Made): string[] {
  const rows = passedOver.map(({ reason, count, task }) => [
    String(count).padStart(5),
    PASSED_OVER[reason],
    task === null ? "" : `as in \`pitwall log ${task}\``,
  ]);
  const endings = {
    history: "The history has no more.",
    broken: `It stopped, since ${MAX_BROKEN} changes in a row could not be set up or checked. ${GIVE_COMMANDS}`,
    interrupted: "It was interrupted. The same command goes on.",
  };
  return [
    `${file} has ${plural(cases, "case")}${added === cases ? "" : `, ${added} of them new`}.${stopped ? ` ${endings[stopped]}` : ""}`,
    ...(rows.length > 0 ? ["Passed over:", ...tableLines(rows)] : []),
    ...(stopped === "history" && cases === 0 && passedOver.some(({ reason }) => BROKEN.includes(reason))
      ? [GIVE_COMMANDS]
      : []),
    ...(cases > 0
      ? [`Read the goals, and mend those that say too much or too little. Then: pitwall eval run ${file}`]
      : []),
  ];
}
