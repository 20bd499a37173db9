import path from "node:path";
import type { Client } from "../../protocol/client.ts";
import type { EvalReport } from "../../protocol/eval-report.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { evalReportLines } from "../../protocol/present/evals.ts";
import { decisionLines, NO_CASES } from "../../protocol/present/lineage.ts";
import { EXIT, type JsonOption, printJson, printReport, printStderr } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";
import { confirmAndRun, readCases } from "./eval-run.ts";

export interface AcceptOptions extends JsonOption {
  try?: boolean;
  cases?: string;
  budget?: number;
  again?: boolean;
  yes?: boolean;
}

/** A script gets a trial only by asking for one. A person is offered one, if the project has cases. */
export async function acceptProposal(client: Client, rating: string, options: AcceptOptions): Promise<void> {
  const isAsked = Boolean(options.try ?? options.cases ?? options.budget ?? options.again);
  const isOffered = hasTerminal() && !options.yes && !options.json;
  const trial = await client.request("review.trial", { rating });

  async function save(digest?: string, untried?: string): Promise<void> {
    const decided = await client.request("review.decide", { rating, accept: true, digest });
    printReport(options, decided, decisionLines);
    if (untried && decided.triedIn === null) printStderr(`It was not tried first. ${untried}`, "dim");
  }
  function cannotTry(reason: string): Promise<void> {
    if (isAsked) throw new UsageError(`${reason} Nothing was saved.`);
    return save(undefined, reason);
  }

  if ("reason" in trial) return cannotTry(trial.reason);
  if (!isAsked && !isOffered)
    return save(undefined, "With --try, an eval tries a change before it is saved.");

  let report: EvalReport | null = null;
  try {
    const { cases: file, budget: usd, again } = options;
    const found =
      file === undefined
        ? await client.request("eval.cases", {})
        : { file: path.resolve(file), cases: readCases(file) };
    if (!found) return await cannotTry(NO_CASES);
    printStderr(`The change can be tried against the current version first, on ${found.file}.`);
    report = await confirmAndRun(client, { ...found, agents: trial.agents, usd, again }, options);
  } catch (error) {
    // A trial that was only offered must not stand in the way of saving.
    if (isAsked || !(error instanceof Failure) || error.kind !== "usage") throw error;
    printStderr(error.message, "yellow");
  }
  if (!report && isAsked) return;

  if (report && (hasTerminal() || !options.json))
    for (const line of evalReportLines(report)) printStderr(line);
  if (hasTerminal() && (await confirm(report ? "Save the change?" : "Save the change untried?")))
    return save(trial.digest);
  if (options.json) printJson({ trial: report });
  printStderr(`Nothing was saved. To save it: pitwall review accept ${rating} --yes`, "yellow");
  if (!hasTerminal()) process.exitCode = EXIT.needsPerson;
}
