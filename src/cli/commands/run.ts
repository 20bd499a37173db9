import { type Command, Option } from "commander";
import type { Client } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { isActive } from "../../protocol/task-states.ts";
import { plural } from "../../protocol/text.ts";
import type { ApprovalMode } from "../../protocol/values.ts";
import type { TaskView } from "../../protocol/views.ts";
import { parseAmount } from "../amounts.ts";
import { withEngine } from "../connect.ts";
import { approvalReport, entryLines, taskReport } from "../describe.ts";
import { follow, showProgress } from "../follow.ts";
import { exitCodeOf, JSON_OPTION, type JsonOption, print, tell } from "../output.ts";
import { askLine, confirm, hasTerminal } from "../prompt.ts";
import { textArgument } from "../text-argument.ts";

const OUTPUT_LINES_SHOWN = 6;
const MODES: ApprovalMode[] = ["strict", "normal", "auto"];
const ANSWERS = new Map(
  Object.entries({ y: "once", yes: "once", a: "always", always: "always", n: "deny", no: "deny" } as const),
);

interface Options extends JsonOption {
  check?: string | false;
  approvals?: ApprovalMode;
  includeUncommitted?: boolean;
  budget?: number;
  plan?: boolean;
  from?: string;
  agent?: string;
  model?: string;
  detach?: boolean;
}

export function run(program: Command): void {
  program
    .command("run")
    .description("start a task and follow it")
    .argument("<goal...>", "what to do, or - to read it from standard input")
    .option("--check <command>", "a command that passes when the task is done")
    .option("--plan", "have it planned first, and built by several agents")
    .option("--agent <name>", "a named agent, as `pitwall agents` lists them")
    .option("--model <name>", "the model, in place of the agent's or the config's")
    .option("--no-check", "go without the config's check")
    .addOption(new Option("--approvals <mode>", "how much the agent may do unasked").choices(MODES))
    .option("--budget <usd>", "pause the task once it has cost this much", parseAmount)
    .option("--from <source>", "start from a branch, a commit, a pull request (#12) or a task")
    .option("--include-uncommitted", "start from your files as they are, not from HEAD")
    .option("-d, --detach", "return once the task has started")
    .option(...JSON_OPTION)
    .action(async (words: string[], options: Options) => {
      const goal = await textArgument(words);
      await withEngine(async (client) => {
        const started = await start(client, goal, options);
        if (options.detach)
          return print(options, started, () => [`Started ${started.id}. Watch it with \`pitwall\`.`]);
        const task = await followToTheEnd(client, started);
        print(options, task, () => [
          "",
          ...taskReport({ ...task, result: task.state === "done" ? task.result : null }),
        ]);
        process.exitCode = exitCodeOf(task.state);
      });
    });
}

async function start(client: Client, goal: string, options: Options): Promise<TaskView> {
  let { includeUncommitted } = options;
  if (
    includeUncommitted === undefined &&
    options.from === undefined &&
    hasTerminal() &&
    !options.detach &&
    !options.json
  ) {
    const { uncommitted } = await client.request("project.show", {});
    const question = `The task starts from HEAD. Include your uncommitted changes (${plural(uncommitted, "file")})?`;
    includeUncommitted = uncommitted > 0 && (await confirm(question));
  }
  const check = options.check === false ? null : options.check;
  const { task, notices } = await client.request("task.start", {
    goal,
    check,
    approvals: options.approvals,
    budget: { usd: options.budget },
    plan: options.plan,
    from: options.from,
    agent: options.agent,
    model: options.model,
    includeUncommitted,
  });
  for (const notice of notices) tell(notice, "yellow");
  return task;
}

async function followToTheEnd(client: Client, started: TaskView): Promise<TaskView> {
  tell(`Started ${started.id}. Ctrl-C stops following it; the task goes on.`, "dim");
  await showProgress(client, [started]);
  for (let seen = 0; ;) {
    const { task, after } = await follow(client, started.uid, {
      after: seen,
      onEntry(entry) {
        // The closing report says how it ended.
        if (!entry.ofSubtask && (entry.type === "task.moved" || entry.type === "task.created")) return;
        for (const line of entryLines(entry, OUTPUT_LINES_SHOWN, process.stderr))
          process.stderr.write(`${line}\n`);
      },
      until: ({ state }) => !isActive(state),
    });
    seen = after;
    if (task.state !== "waiting" || !hasTerminal() || !(await askAboutApproval(client, task, after)))
      return task;
  }
}

/** False when the task waits for something else, or the person leaves the question open. */
async function askAboutApproval(client: Client, task: TaskView, after: number): Promise<boolean> {
  const approval = (await client.request("approval.list", {})).find(
    (pending) => pending.task === task.id && pending.kind !== "memory",
  );
  if (!approval) return (await client.request("task.show", { task: task.uid })).state !== "waiting";
  process.stderr.write(`${approvalReport(approval).join("\n")}\n`);

  const overtaken = new AbortController();
  const moveOn = (): void => overtaken.abort();
  follow(client, task.uid, {
    after,
    onEntry: () => undefined,
    until: ({ reason }) => reason !== task.reason,
  }).then(moveOn, moveOn);
  for (;;) {
    const takesWords = approval.kind === "question" || approval.kind === "plan";
    const typed = await askLine(
      takesWords ? "[y]es, [n]o, or your own words: " : "Allow it? [y]es, [a]lways, [n]o: ",
      overtaken.signal,
    );
    if (typed === null) return overtaken.signal.aborted;
    const answer = ANSWERS.get(typed.toLowerCase());
    if (!answer && !(takesWords && typed)) continue;
    const sent = answer
      ? client.request("approval.answer", { approval: approval.id, answer })
      : client.request("task.say", { task: task.uid, text: typed });
    const notices = await sent.then(
      (outcome) => outcome.notices,
      (error: unknown) => [messageOf(error)],
    );
    for (const notice of notices) tell(notice, "yellow");
    return true;
  }
}
