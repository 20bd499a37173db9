import type { Client } from "../../protocol/client.ts";
import type { LogEntry } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { isActive } from "../../protocol/state.ts";
import type { TaskView } from "../../protocol/views.ts";
import { approvalReport, entryLines, taskReport } from "../describe.ts";
import { exitCodeOf, type JsonOption, print, styled, tell, tellNotices } from "../output.ts";
import { hasTerminal } from "../prompt.ts";
import { follow, showProgress } from "./follow.ts";
import { answerApproval, takeTurn } from "./replies.ts";

const OUTPUT_LINES_SHOWN = 6;

export interface DetachOption {
  detach?: boolean;
}

export const DETACH_OPTION = ["-d, --detach", "return at once, and do not follow the task"] as const;

/** The number of a task's latest event, from which to follow what a command sets going. */
export async function lastEventOf(client: Client, task: string): Promise<number> {
  return (await client.request("task.log", { task, limit: 1 })).entries.at(-1)?.seq ?? 0;
}

/** Follows a task until it ends, or needs a person who is not there. Then prints it, and sets the exit code. */
export async function accompany(
  client: Client,
  started: TaskView,
  options: JsonOption & DetachOption,
  after = 0,
): Promise<void> {
  const opening = after === 0 ? `Started ${started.id}.` : `${started.id} is ${started.state}.`;
  if (options.detach) return print(options, started, () => [`${opening} Watch it with \`pitwall\`.`]);
  tell(`${opening} Ctrl-C stops following it; the task goes on.`, "dim");
  const task = await followToTheEnd(client, started, after);
  const { id, mode, state, result } = task;
  const isAnswer = mode === "question" && state === "done";
  const speaks = state === "done" || (task.waitsFor === "turn" && !hasTerminal());
  print(options, task, () =>
    isAnswer ? [styled(result ?? "")] : ["", ...taskReport({ ...task, result: speaks ? result : null })],
  );
  if (isAnswer) tell(`\nAsk more: pitwall say -f ${id} "…"   Have it change code: pitwall act ${id}`, "dim");
  if (task.waitsFor === "turn")
    tell(`\nReply: pitwall say -f ${id} "…"   Commit and check: pitwall finish ${id}`, "dim");
  process.exitCode = exitCodeOf(state);
}

async function followToTheEnd(client: Client, started: TaskView, seen: number): Promise<TaskView> {
  await showProgress(client, [started]);
  const onEntry = (entry: LogEntry): void => {
    // The closing report says how it ended, and gives a question's answer.
    if (!entry.ofSubtask && (entry.type === "task.moved" || entry.type === "task.created")) return;
    if (started.mode === "question" && entry.type === "model.replied" && entry.final) return;
    for (const line of entryLines(entry, OUTPUT_LINES_SHOWN, process.stderr))
      process.stderr.write(`${line}\n`);
  };
  for (;;) {
    const { task, after } = await follow(client, started.uid, {
      after: seen,
      onEntry,
      until: ({ state }) => !isActive(state),
    });
    seen = after;
    if (task.state !== "waiting" || !hasTerminal()) return task;
    if (!(await askPerson(client, task, after))) return task;
  }
}

/** False when the task waits for something else, or the person leaves the question open. */
async function askPerson(client: Client, task: TaskView, after: number): Promise<boolean> {
  const approval = (await client.request("approval.list", {})).find(
    (pending) => pending.task === task.id && pending.kind !== "memory",
  );
  if (!approval && task.mode !== "pairing")
    return (await client.request("task.show", { task: task.uid })).state !== "waiting";
  if (approval) process.stderr.write(`${approvalReport(approval).join("\n")}\n`);

  // Another channel may answer first.
  const overtaken = new AbortController();
  const moveOn = (): void => overtaken.abort();
  follow(client, task.uid, {
    after,
    onEntry: () => undefined,
    until: ({ reason }) => reason !== task.reason,
  }).then(moveOn, moveOn);

  const notices = await (
    approval ? answerApproval(client, approval, overtaken.signal) : takeTurn(client, task, overtaken.signal)
  ).then(
    (outcome) => outcome?.notices,
    (error: unknown) => [messageOf(error)],
  );
  tellNotices(notices ?? []);
  return notices !== undefined || overtaken.signal.aborted;
}
