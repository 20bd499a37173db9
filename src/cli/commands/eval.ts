import { InvalidArgumentError } from "commander";
import { evalReportLines } from "../../protocol/present/evals.ts";
import { type MakeOptions, makeCases } from "../actions/eval-make.ts";
import { runEval, type RunOptions } from "../actions/eval-run.ts";
import { MODEL_OPTIONS, parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

const DEFAULT_CASES = 20;

const evalCommand = defineCommand({
  description: "make cases from this repository's history, and try agents on them",
  examples: [
    "pitwall eval make --limit 30 --out cases.jsonl",
    "pitwall eval run cases.jsonl --agent default --agent codex",
    "pitwall eval run swe-bench.jsonl --budget 200 --predictions predictions.jsonl",
    "pitwall eval report",
  ],
  subcommands: {
    make: defineCommand<Omit<MakeOptions, "limit"> & { limit?: number }>({
      description: "find changes whose tests fail before and pass after, and write them as cases",
      options: {
        "-o, --out <file>": { description: "the cases; what it holds already is kept", required: true },
        "--limit <count>": {
          description: `stop when the file has so many (default: ${DEFAULT_CASES})`,
          parse: parseCount,
        },
        "--setup <command>": "in place of each commit's own",
        "--check <command>": "in place of each commit's own",
      },
      run: (options) => withEngine((client) => makeCases(client, { limit: DEFAULT_CASES, ...options })),
    }),

    run: defineCommand<RunOptions>({
      description:
        "show what it would cost, then give each case to each agent; it resumes a run that stopped",
      arguments: { "<file>": "cases from `eval make`, or SWE-bench's JSON lines" },
      options: {
        "--agent <name>": {
          description: "an agent to try; may be repeated, and the others are compared with the first",
          parse: (name: string, earlier: string[] = []) => [...earlier, name],
        },
        ...MODEL_OPTIONS,
        "--budget <usd>": { description: "for the whole run", parse: parseAmount },
        "--limit <count>": { description: "only the file's first cases", parse: parseCount },
        "--predictions <file>": "for SWE-bench's harness; default: predictions.AGENT.jsonl for its instances",
        "--again": "start a new run, though these agents have had these cases",
        "-y, --yes": "do not ask before spending",
      },
      run: (options, file: string) => runEval(file, options),
    }),

    report: defineCommand({
      description: "what a run has shown",
      arguments: { "[run]": "such as r3; by default, this repository's latest" },
      async run(options, run: string | undefined) {
        printReport(options, await request("eval.report", { run }), evalReportLines);
      },
    }),
  },
});

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,3}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 to 9999.");
  return Number(text);
}

export { evalCommand as eval };
