import type { Client } from "../../protocol/client.ts";
import { UsageError } from "../../protocol/failure.ts";
import { leftLines, resumeAll } from "../../protocol/resume-all.ts";
import { isActive } from "../../protocol/state.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { MODEL_OPTIONS, type ModelOptions, parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { taskTable } from "../shared/describe.ts";
import { EXIT, type JsonOption, print, printNotices, printOutcome } from "../shared/output.ts";
import { SIGN_IN_OPTION, type TerminalOptions, terminalParams, warnOfFirstUse } from "../shared/terminal.ts";

export const resume = defineCommand<
  {
    all?: boolean;
    check?: string;
    budget?: number;
    approvals?: ApprovalMode;
    agent?: string;
  } & ModelOptions &
    TerminalOptions
>({
  description: "carry a task on, with this shell's key, another model or another agent",
  examples: [
    "pitwall resume t3 --budget 10",
    "pitwall resume t3 --provider openai",
    "pitwall resume t3 --agent codex",
    "pitwall resume --all",
  ],
  arguments: { "[task]": "a task's id, or words of its title" },
  options: {
    "--all": {
      description: "every paused task, in every project; says what it leaves",
      conflicts: ["check", "budget", "approvals", "terminal", "signIn"],
    },
    "--check <command>": "replace the task's check",
    "--approvals <mode>": {
      description: "change how much the agent may do unasked",
      choices: ApprovalMode.options,
    },
    "--budget <usd>": { description: "set the task's limit in dollars", parse: parseAmount },
    "--agent <name>": "hand it to this agent, which goes on from the task's memory",
    "--terminal": "go on in that agent's own interface",
    ...SIGN_IN_OPTION,
    ...MODEL_OPTIONS,
    "--model <name>": "go on with this model, in a new session from the task's memory",
  },
  run(
    { all = false, check, budget, approvals, agent, model, provider, json, ...own },
    task: string | undefined,
  ) {
    if (all === (task !== undefined)) throw new UsageError("Name one task, or give --all.");
    return withEngine(async (client) => {
      if (task === undefined) return resumeEverything(client, { agent, model, provider }, { json });
      if (budget !== undefined) await client.request("budget.task", { task, change: { usd: budget } });
      // The mode may suit only the new agent, so the two change together.
      if (agent !== undefined || terminalParams(own).terminal) {
        const told = await warnOfFirstUse(client, { ...own, agent, json }, task);
        const params = { task, check, model, provider, agent, approvals, ...terminalParams(own) };
        const outcome = await client.request("task.resume", params);
        return printOutcome(
          { json },
          { ...outcome, notices: outcome.notices.filter((notice) => notice !== told) },
        );
      }
      if (approvals) {
        const changed = await client.request("task.approvals", { task, mode: approvals });
        const { id, state } = changed.task;
        // One that is at work, or done, needs no resuming for that alone.
        if ((check ?? model ?? provider) === undefined && (isActive(state) || state === "done"))
          return printOutcome({ json }, changed, `${id} is ${state}, with ${approvals} approvals.`);
      }
      printOutcome({ json }, await client.request("task.resume", { task, check, model, provider }));
    });
  },
});

async function resumeEverything(
  client: Client,
  change: ModelOptions & { agent?: string },
  options: JsonOption,
): Promise<void> {
  const outcome = await resumeAll(client, change);
  const { resumed, left } = outcome;
  print(options, resumed, () => (resumed.length > 0 ? taskTable(resumed) : ["No task was resumed."]));
  printNotices(leftLines(outcome));
  if (left.some(({ failed }) => failed)) process.exitCode = EXIT.failed;
}
