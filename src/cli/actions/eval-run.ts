import { existsSync, statSync } from "node:fs";
import path from "node:path";
import { readTextFile } from "../../engine/base/encoding.ts";
import { replaceFile } from "../../engine/base/replace-file.ts";
import { type Client, EngineGone } from "../../protocol/client.ts";
import { DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import type { EvalRequest } from "../../protocol/commands/evals.ts";
import { type CaseLine, MAX_CASES_MEGABYTES, parseCases } from "../../protocol/eval-cases.ts";
import type { EvalReport } from "../../protocol/eval-report.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import {
  agentLabel,
  evalEstimateLines,
  evalReportLines,
  evalResultLine,
} from "../../protocol/present/evals.ts";
import { reduce } from "../../protocol/reducer/reduce.ts";
import { unpack } from "../../protocol/snapshot.ts";
import { plural } from "../../protocol/text.ts";
import type { ModelOptions } from "../shared/arguments.ts";
import { withEngine } from "../shared/connect.ts";
import { EXIT, type JsonOption, printJson, printReport, printStderr, toJson } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

export interface RunOptions extends JsonOption, ModelOptions {
  agent?: string[];
  budget?: number;
  limit?: number;
  predictions?: string;
  again?: boolean;
  yes?: boolean;
}

export async function runEval(file: string, options: RunOptions): Promise<void> {
  const { agent: names = [DEFAULT_AGENT], model, provider, budget: usd, again, predictions } = options;
  if (
    predictions !== undefined &&
    (path.resolve(predictions) === path.resolve(file) || !existsSync(path.dirname(predictions)))
  )
    throw new UsageError("--predictions takes a file in a folder that exists, and not that of the cases.");
  const cases = readCases(file).slice(0, options.limit);
  const agents = names.map((agent) => ({ agent }));
  await withEngine(async (client) => {
    const request = { file: path.resolve(file), cases, agents, model, provider, usd, again };
    const report = await confirmAndRun(client, request, options);
    if (!report) return;
    printReport(options, report, evalReportLines);
    if (predictions !== undefined || cases.some((line) => "repo" in line.case))
      await writePredictions(client, report, predictions);
    if (!report.agents.some(({ unfinished }) => unfinished > 0)) return;
    printStderr(`${report.run} is not finished. ${howToResume(request)}`, "yellow");
    process.exitCode = EXIT.needsPerson;
  });
}

export function readCases(file: string): CaseLine[] {
  if (!statSync(file, { throwIfNoEntry: false }))
    throw new UsageError(`There is no file ${file}. To make one: pitwall eval make --out ${file}`);
  return parseCases(file, readTextFile(file, MAX_CASES_MEGABYTES));
}

/** Shows the cost, asks, and runs with progress shown. Null if the person has not agreed. */
export async function confirmAndRun(
  client: Client,
  request: EvalRequest,
  options: Pick<RunOptions, "yes" | "json">,
): Promise<EvalReport | null> {
  const estimate = await client.request("eval.estimate", request);
  for (const line of evalEstimateLines(estimate)) printStderr(line);
  const tasks = estimate.agents.reduce((sum, agent) => sum + agent.tasks, 0);
  if (tasks === 0) return client.request("eval.report", { run: estimate.run ?? undefined });
  if (!options.yes && !(hasTerminal() && (await confirm("Go ahead?")))) {
    if (options.json) printJson({ estimate });
    printStderr(`Nothing was started.${hasTerminal() ? "" : " To go ahead, add --yes."}`, "yellow");
    if (!hasTerminal()) process.exitCode = EXIT.needsPerson;
    return null;
  }

  process.once("SIGINT", () => {
    printStderr(`\nThe run is paused. ${howToResume(request)}`, "yellow");
    process.kill(process.pid, "SIGINT");
  });
  await showProgress(client, request.file, tasks);
  return client.request("eval.run", { ...request, usd: estimate.budget }).catch((error: unknown) => {
    throw error instanceof EngineGone ? new Failure(`The engine stopped. ${howToResume(request)}`) : error;
  });
}

function howToResume({ again }: EvalRequest): string {
  return `The same command ${again ? "without --again " : ""}goes on, and pays for nothing twice.`;
}

async function showProgress(client: Client, file: string, tasks: number): Promise<void> {
  let state = unpack(await client.request("subscribe", {}));
  let done = 0;
  client.on("event", (event) => {
    state = reduce(state, event);
    const task = "task" in event ? state.tasks[event.task] : undefined;
    const run = state.evals[event.type === "eval.graded" ? event.run : (task?.eval?.run ?? "")];
    if (run?.file !== file) return;
    const labels = run.agents.map(agentLabel);
    if (event.type === "eval.graded")
      printStderr(`[${++done}/${tasks}] ${evalResultLine(labels[event.result.agent] ?? "", event.result)}`);
    if (!task?.eval) return;
    const { case: id, agent } = task.eval;
    if (event.type === "task.created")
      printStderr(`${task.alias}: ${agent === null ? task.title : `${labels[agent]} takes ${id}`}`, "dim");
    if (event.type === "task.held" && event.reason !== null)
      printStderr(`${task.alias}: ${event.reason}`, "dim");
  });
}

/** The harness takes one prediction for each instance, so each agent gets a file. */
async function writePredictions(client: Client, { run, agents }: EvalReport, named?: string): Promise<void> {
  const { dir, name, ext } = path.parse(named ?? "predictions.jsonl");
  for (const [place, { agent }] of agents.entries()) {
    const isTwice = agents.filter((other) => other.agent === agent).length > 1;
    const own = path.join(dir, `${name}.${agent}${isTwice ? `-${place + 1}` : ""}${ext}`);
    const file = named !== undefined && agents.length === 1 ? named : own;
    const predictions = await client.request("eval.predictions", { run, agent: place });
    const lines = predictions.map((prediction) => toJson(prediction, 0));
    // The harness goes by the file's extension.
    replaceFile(
      file,
      ext === ".json" ? `[${lines.join(",\n")}]\n` : lines.map((line) => `${line}\n`).join(""),
    );
    printStderr(`Wrote ${plural(predictions.length, "prediction")} to ${file}.`);
  }
}
