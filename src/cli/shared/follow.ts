import { addressesIn } from "../../protocol/attachments.ts";
import type { Client } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import type { LogEntry } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { actionsOf } from "../../protocol/present/actions.ts";
import { attemptLines } from "../../protocol/present/attempts.ts";
import { COMMIT_OFFER } from "../../protocol/present/environment.ts";
import { isActive } from "../../protocol/state.ts";
import type { ApprovalView, TaskOutcome, TaskView } from "../../protocol/views.ts";
import { approvalReport, entryLines, taskReport } from "./describe.ts";
import { EXIT, exitCodeOf, type JsonOption, print, printNotices, printStderr, styled } from "./output.ts";
import { askLine, askMessage, confirm, hasTerminal } from "./prompt.ts";
import { attachTo } from "./terminal.ts";

// Following a task from the command line: printing its events, and asking the person when it waits for them.

const PAGE_SIZE = 200;
const OUTPUT_LINES_SHOWN = 6;
const ANSWERS = new Map(
  Object.entries({ y: "once", yes: "once", a: "always", always: "always", n: "deny", no: "deny" } as const),
);

interface Following {
  after?: number;
  onEntry: (entry: LogEntry) => void;
  /** Asked whenever every event so far has been handed over. */
  until: (task: TaskView) => boolean;
}

/** Prints the task once following has ended, and sets the exit code. */
export async function reportWhenEnded(
  client: Client,
  started: TaskView,
  options: JsonOption,
  after: number,
): Promise<void> {
  const drives = started.kind === "terminal" && after === 0 && hasTerminal() && !options.json;
  const ended = await followToTheEnd(client, started, after, drives);
  // The engine may be stopping, and the report is due all the same.
  const comparisons = await client.request("task.overlaps", { task: ended.uid }).catch(() => null);
  const task: TaskView = { ...ended, ...(comparisons ? comparisons[ended.uid] : { overlapsStale: true }) };
  const { id, state, result } = task;
  const isAnswer = actionsOf(task).answers && state === "done";
  const showsReply = state === "done" || (task.waitsFor === "turn" && !hasTerminal());
  print(options, task, () =>
    isAnswer ? [styled(result ?? "")] : ["", ...taskReport({ ...task, result: showsReply ? result : null })],
  );
  if (isAnswer)
    printStderr(`\nAsk more: pitwall say -f ${id} "…"   Have it change code: pitwall act ${id}`, "dim");
  if (task.kind === "terminal" && (task.waitsFor === "turn" || isActive(state)))
    printStderr(`\nDrive it: pitwall attach ${id}   Commit and check: pitwall finish ${id}`, "dim");
  else if (task.waitsFor === "turn")
    printStderr(`\nReply: pitwall say -f ${id} "…"   Commit and check: pitwall finish ${id}`, "dim");
  process.exitCode = isActive(state) ? EXIT.needsPerson : exitCodeOf(state);
}

/** Pages through a task's events, and waits for more until the task is as `until` wants it. */
export async function follow(
  client: Client,
  name: string,
  { after = 0, onEntry, until }: Following,
): Promise<{ task: TaskView; after: number }> {
  let wait = false;
  for (;;) {
    const { task, entries }: Results["task.log"] = await client.request("task.log", {
      task: name,
      after,
      limit: PAGE_SIZE,
      wait,
    });
    entries.forEach(onEntry);
    after = entries.at(-1)?.seq ?? after;
    name = task.uid;
    wait = entries.length < PAGE_SIZE;
    if (wait && until(task)) return { task, after };
  }
}

/** Tells what the tasks' sandboxes are waiting for, such as the first build of the image. */
export async function showProgress(client: Client, tasks: TaskView[]): Promise<void> {
  let last: string | null = null;
  client.on("pane", ({ progress }) => {
    if (progress === null || progress === last) return;
    last = progress;
    printStderr(progress, "dim");
  });
  await client.request("panes.watch", { panes: tasks.map(({ uid }) => ({ task: uid, cols: 1, rows: 1 })) });
}

/** `drives`: the person gets the agent's own interface as soon as it starts, and following ends when they leave that. */
async function followToTheEnd(
  client: Client,
  started: TaskView,
  seen: number,
  drives: boolean,
): Promise<TaskView> {
  const program = { hasStarted: false };
  await showProgress(client, [started]);
  const onEntry = (entry: LogEntry): void => {
    // What a pick copies has been shown as the attempt's.
    if (started.kind === "race" && !entry.ofSubtask && entry.type !== "task.held") return;
    program.hasStarted ||= drives && entry.type === "session.started";
    // The closing report says how it ended, and gives a question's answer.
    if (!entry.ofSubtask && (entry.type === "task.moved" || entry.type === "task.created")) return;
    if (actionsOf(started).answers && entry.type === "model.replied" && entry.final) return;
    for (const line of entryLines(entry, OUTPUT_LINES_SHOWN, process.stderr))
      process.stderr.write(`${line}\n`);
  };
  for (;;) {
    const { task, after } = await follow(client, started.uid, {
      after: seen,
      onEntry,
      until: ({ state }) => !isActive(state) || program.hasStarted,
    });
    seen = after;
    if (program.hasStarted && task.state !== "paused") {
      await attachTo(client, task);
      return client.request("task.show", { task: task.uid });
    }
    if (task.state !== "waiting" || !hasTerminal()) return task;
    if (!(await askPerson(client, task, after))) return task;
  }
}

/** False when the task waits for something else, or the person leaves the question open. */
async function askPerson(client: Client, task: TaskView, after: number): Promise<boolean> {
  const isPick = task.waitsFor === "pick";
  const approval = (await client.request("approval.list", {})).find(
    (pending) => pending.task === task.id && pending.kind !== "memory",
  );
  if (!approval && !isPick && (!actionsOf(task).takesTurns || task.kind === "terminal"))
    return (await client.request("task.show", { task: task.uid })).state !== "waiting";
  if (approval) process.stderr.write(`${approvalReport(approval).join("\n")}\n`);

  // Another channel may answer first.
  const overtaken = new AbortController();
  const moveOn = (): void => overtaken.abort();
  let isAnswered = false;
  follow(client, task.uid, {
    after,
    onEntry(entry) {
      if (entry.type === "approval.answered" || entry.type === "approval.withdrawn")
        isAnswered ||= entry.alias === approval?.id;
    },
    until: ({ state, waitsFor }) => isAnswered || state !== task.state || waitsFor !== task.waitsFor,
  }).then(moveOn, moveOn);

  const notices = await (
    approval
      ? answerApproval(client, approval, overtaken.signal)
      : (isPick ? askForPick : takeTurn)(client, task, overtaken.signal)
  ).then(
    (outcome) => outcome?.notices,
    (error: unknown) => [messageOf(error)],
  );
  printNotices(notices ?? []);
  return notices !== undefined || overtaken.signal.aborted;
}

/** Null when the person leaves it open, or `signal` aborts. */
async function answerApproval(
  client: Client,
  { id, task, kind, options = [] }: ApprovalView,
  signal: AbortSignal,
): Promise<TaskOutcome | null> {
  const takesWords = kind === "question" || kind === "plan";
  const words = kind === "plan" ? "what to change" : "your own words";
  const always = kind === "environment" ? "" : " [a]lways,";
  const choices = options.length > 0 ? `1 to ${options.length}, [n]one of these` : "[y]es, [n]o";
  const question = takesWords ? `${choices}, or ${words}: ` : `Allow it? [y]es,${always} [n]o: `;
  for (;;) {
    const typed = await askLine(question, signal);
    if (typed === null) return null;
    const option = options.findIndex((_, at) => typed === `${at + 1}`) + 1;
    if (option > 0) return client.request("approval.answer", { approval: id, answer: "once", option });
    const answer = ANSWERS.get(typed.toLowerCase());
    // A bare yes picks no option.
    if (answer && answer !== "deny" && options.length > 0) continue;
    if (answer) {
      const outcome = await client.request("approval.answer", { approval: id, answer });
      if (answer !== "deny") await offerCommit(client, outcome.approval, {});
      return outcome;
    }
    if (takesWords && typed) return say(client, task, typed);
  }
}

/** After the person has allowed an approval: if that was an environment for the project, offers to commit it. */
export async function offerCommit(
  client: Client,
  { task, forProject }: ApprovalView,
  { json }: JsonOption,
): Promise<void> {
  if (!forProject) return;
  if (!hasTerminal() || json || !(await confirm(COMMIT_OFFER.question)))
    return printStderr(COMMIT_OFFER.notice, "dim");
  printStderr((await client.request("environment.commit", { task })).summary);
}

async function askForPick(client: Client, task: TaskView, signal: AbortSignal): Promise<TaskOutcome | null> {
  printStderr(["", ...attemptLines(task.attempts)].join("\n"));
  const attempt = await askLine("Pick an attempt by its number, or press Enter to read them first: ", signal);
  return attempt ? client.request("task.pick", { task: task.uid, attempt }) : null;
}

async function takeTurn(
  client: Client,
  { uid: task }: TaskView,
  signal: AbortSignal,
): Promise<TaskOutcome | null> {
  printStderr("Your turn. /finish commits and checks, /handoff lets it go on alone, Ctrl-D leaves.", "dim");
  for (;;) {
    const typed = await askMessage("> ", signal);
    if (typed === null) return null;
    if (typed === "/finish") return client.request("task.finish", { task });
    if (typed === "/handoff") return client.request("task.switch", { task, mode: "hands-off" });
    if (typed) return say(client, task, typed);
  }
}

function say(client: Client, task: string, text: string): Promise<TaskOutcome> {
  return client.request("task.say", { task, text, addresses: addressesIn(text) });
}
