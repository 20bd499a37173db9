import type { Client } from "../../protocol/client.ts";
import { isActive } from "../../protocol/state.ts";
import type { TaskView } from "../../protocol/views.ts";
import type { DisplayFlags } from "../cockpit/open.ts";
import { connect } from "../connect.ts";
import { entryLines, taskReport } from "../describe.ts";
import { follow, showProgress } from "../following/follow.ts";
import { EXIT, type JsonOption, print, tell } from "../output.ts";
import { DEMO_TASKS } from "./plays.ts";
import { setStage } from "./stage.ts";

const BANNER = "Demo: the model is scripted. Sandboxes, edits, tests and approvals are real.";
/** Slow enough to read along. */
const PACE_MS = 90;

export async function runDemo(options: JsonOption & DisplayFlags): Promise<void> {
  const watched = process.stdin.isTTY && process.stdout.isTTY && !options.json;
  const stage = await setStage(watched ? PACE_MS : 0);
  try {
    const client = await connect({ ...stage.session, channel: "demo" });
    const tasks: TaskView[] = [];
    for (const task of DEMO_TASKS) tasks.push((await client.request("task.start", task)).task);
    if (watched) {
      await (await import("../cockpit/open.ts")).open(options, stage.session, BANNER);
    } else {
      await runThrough(client, tasks, options);
    }
  } finally {
    await stage.strike();
  }
  if (watched)
    tell(
      "The demo has cleared itself away. For real work, set ANTHROPIC_API_KEY and run `pitwall` in your own repository.",
    );
}

async function runThrough(client: Client, started: TaskView[], options: JsonOption): Promise<void> {
  tell("With nobody to ask, the demo answers yes to its own approvals.");
  await showProgress(client, started);
  const tasks = await Promise.all(started.map((task) => approveToTheEnd(client, task)));
  print(options, tasks, () => [BANNER, ...tasks.flatMap((task) => ["", ...taskReport(task)])]);
  if (options.json) tell(BANNER);
  if (!tasks.every(({ verified }) => verified)) process.exitCode = EXIT.failed;
}

async function approveToTheEnd(client: Client, { id, uid }: TaskView, seen = 0): Promise<TaskView> {
  const { task, after } = await follow(client, uid, {
    after: seen,
    onEntry(entry) {
      if (entry.type === "tool.finished") return;
      for (const line of entryLines(entry, 0, process.stderr))
        process.stderr.write(`${line.replace(/^/gm, `${id} `)}\n`);
    },
    until: ({ state }) => !isActive(state),
  });
  const approval = (await client.request("approval.list", {})).find((pending) => pending.task === id);
  if (!approval) return task;
  await client.request("approval.answer", { approval: approval.id, answer: "once" });
  return approveToTheEnd(client, task, after);
}
