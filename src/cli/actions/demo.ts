import { cp, mkdtemp, realpath, rm } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { assetPath } from "../../assets.ts";
import { Git } from "../../engine/services/git/git.ts";
import { hostOf } from "../../engine/workspace/sandboxes.ts";
import type { Client } from "../../protocol/client.ts";
import { isProviderVariable } from "../../protocol/providers.ts";
import { unpack } from "../../protocol/snapshot.ts";
import { isActive } from "../../protocol/state.ts";
import type { TaskView } from "../../protocol/views.ts";
import { chooseBackend } from "../../sandbox/registry.ts";
import { startMessagesStandIn } from "../../standin/messages.ts";
import { connect, connectIfRunning, type ConnectOptions } from "../shared/connect.ts";
import { entryLines, taskReport } from "../shared/describe.ts";
import { follow, showProgress } from "../shared/follow.ts";
import { EXIT, type JsonOption, print, printStderr } from "../shared/output.ts";
import type { DisplayFlags } from "./cockpit.ts";
import { DEMO_TASKS, demoScript } from "./demo-script.ts";

const BANNER = "Demo: the model is scripted. Sandboxes, edits, tests and approvals are real.";
const TOUR = "Try: d on t1 to drop stray files, # on t5 to pick, then Space and L to land.";
/** Slow enough to read along. */
const PACE_MS = 90;

/** What the demo runs on, all temporary: the sample repository, a state folder and the scripted model. */
export interface Demo {
  connectOptions: ConnectOptions;
  cleanUp: () => Promise<void>;
}

export async function runDemo(options: JsonOption & DisplayFlags): Promise<void> {
  const watched = process.stdin.isTTY && process.stdout.isTTY && !options.json;
  const demo = await createDemo(watched ? PACE_MS : 0);
  try {
    const client = await connect({ ...demo.connectOptions, channel: "demo" });
    const tasks: TaskView[] = [];
    for (const task of DEMO_TASKS) tasks.push((await client.request("task.start", task)).task);
    if (watched) {
      await (await import("./cockpit.ts")).runCockpit(options, demo.connectOptions, `${BANNER} ${TOUR}`);
    } else {
      await runUnattended(client, tasks, options);
    }
  } finally {
    await demo.cleanUp();
  }
  if (watched)
    printStderr(
      "The demo has cleared itself away. For real work, run `pitwall` in your own repository: it asks for a provider and a key.",
    );
}

async function runUnattended(client: Client, started: TaskView[], options: JsonOption): Promise<void> {
  printStderr(
    "With nobody to ask, the demo answers yes to its own approvals, and picks the first option and attempt.",
  );
  await showProgress(client, started);
  await Promise.all(started.map((task) => approveToTheEnd(client, task)));
  const tasks = await client.request("task.list", {});
  print(options, tasks, () => [BANNER, ...tasks.flatMap((task) => ["", ...taskReport(task)])]);
  if (options.json) printStderr(BANNER);
  if (!tasks.every(({ verified }) => verified)) process.exitCode = EXIT.failed;
}

async function approveToTheEnd(client: Client, { id, uid }: TaskView, seen = 0): Promise<void> {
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
  const [best] = task.attempts;
  if (best && task.waitsFor === "pick") await client.request("task.pick", { task: uid, attempt: best.id });
  if (!approval) return;
  const option = approval.options?.length ? 1 : undefined;
  await client.request("approval.answer", { approval: approval.id, answer: "once", option });
  return approveToTheEnd(client, task, after);
}

export async function createDemo(paceMs: number): Promise<Demo> {
  const folder = await realpath(await mkdtemp(path.join(os.tmpdir(), "pitwall-demo-")));
  const cwd = path.join(folder, "laptimes");
  await createSample(cwd);
  const model = await startMessagesStandIn({ script: demoScript, paceMs });
  const env = {
    // Without the person's own keys, addresses and headers, nothing can lead to a real service.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !isProviderVariable(name))),
    PITWALL_HOME: path.join(folder, "state"),
    ANTHROPIC_BASE_URL: model.url,
    PITWALL_EMBEDDINGS: "off",
    ANTHROPIC_API_KEY: "scripted",
  };
  return {
    connectOptions: { cwd, env, tied: true },
    async cleanUp() {
      const running = await connectIfRunning({ cwd, env });
      const state = await running?.client.request("subscribe", {}).then(unpack);
      await running?.client.request("engine.stop", {});
      await running?.client.closed;
      // A workspace may be a Docker volume, which removing the folder would leave behind.
      const [{ binding } = {}] = Object.values(state?.tasks ?? {});
      if (binding) {
        const backend = await chooseBackend(
          binding.sandbox.backend,
          hostOf(env.PITWALL_HOME, binding.sandbox),
        );
        await backend.stopLeftovers();
        for (const workspace of await backend.listWorkspaces()) await backend.removeWorkspace(workspace);
      }
      await model.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

async function createSample(folder: string): Promise<void> {
  await cp(assetPath("sample"), folder, { recursive: true });
  const repo = new Git(folder);
  await repo.run(["init", "--quiet", "--template=", "--initial-branch=main"]);
  await repo.run(["-c", "core.autocrlf=false", "add", "--all", "--force"]);
  const commit = await repo.commit(await repo.run(["write-tree"]), [], "Add laptimes", {
    name: "pitwall",
    email: "pitwall@localhost",
  });
  await repo.run(["update-ref", "HEAD", commit]);
}
