import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { connect } from "node:net";
import os from "node:os";
import path from "node:path";
import { Engine } from "../../src/engine/server/engine.ts";
import { locateFolders, prepareFolders } from "../../src/engine/base/folders.ts";
import { serve } from "../../src/engine/server/server.ts";
import { socketClient } from "../../src/protocol/client.ts";
import { PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { ManualClock } from "./manual-clock.ts";

const PAGE = 1000;

/**
 * The real engine in this process, on a clock that it shares with the stand-in, and driven through its socket.
 * `provider` is played by the stand-in and chosen in the config.
 * Benchmarks use it too, so it needs no test runner: call `close` when done.
 */
export async function startLocalEngine({
  script,
  config = {},
  files = { "README.md": "# sample\n" },
  clock = new ManualClock(),
  provider,
  model: modelOptions,
  startModel = startStandIn,
}) {
  const folder = realpathSync(mkdtempSync(path.join(os.tmpdir(), "pitwall-local-")));
  const model = await startModel({ script, provider, now: clock.now, ...modelOptions });
  const env = {
    PATH: process.env.PATH,
    HOME: path.join(folder, "home"),
    PITWALL_HOME: path.join(folder, "state"),
    PITWALL_SANDBOX: "bubblewrap",
    PITWALL_EMBEDDINGS: "off",
    ...(provider
      ? model.env
      : { ANTHROPIC_API_KEY: "sk-key-of-a-local-engine", ANTHROPIC_BASE_URL: model.url }),
  };
  const cwd = createRepository(path.join(folder, "repo"), files, env);
  const folders = locateFolders(env);
  prepareFolders(folders);
  const withProvider = (values) => ({ ...values, model: { provider, name: model.model, ...values.model } });
  const configure = (values) =>
    writeFileSync(folders.config, JSON.stringify(provider ? withProvider(values) : values));
  configure(config);

  let running;
  const request = (command, params = {}) => running.client.request(command, params);

  async function clientWith(variables, folder = ".") {
    const socket = connect(folders.socket);
    await once(socket, "connect");
    const client = socketClient(socket);
    running.clients.push(client);
    const caller = { channel: "test", cwd: path.join(cwd, folder), env: { ...env, ...variables } };
    await client.request("hello", { protocol: PROTOCOL_VERSION, ...caller });
    return client;
  }

  async function boot() {
    const engine = new Engine(folders, clock);
    running = { engine, stop: new AbortController(), clients: [] };
    await new Promise((ready, failed) => (running.served = serve(engine, running.stop, ready)).catch(failed));
    running.client = await clientWith({});
  }

  async function restart(whileDown) {
    await shutDown();
    await whileDown?.();
    await boot();
  }

  async function shutDown() {
    running.stop.abort();
    await running.served;
    for (const client of running.clients) client.close();
  }

  /** Whatever the engine writes to its databases from this instant on is lost. */
  function crash() {
    const databases = () =>
      readdirSync(folders.state)
        .filter((name) => /\.db(-wal)?$/.test(name))
        .map((name) => path.join(folders.state, name));
    const saved = databases().map((file) => [file, readFileSync(file)]);
    return restart(() => {
      for (const file of databases()) rmSync(file);
      for (const [file, bytes] of saved) writeFileSync(file, bytes);
    });
  }

  /** Crashes right after the next write that holds such an event. A client would hear of it too late. */
  const crashAt = (type) =>
    new Promise((resolve) => {
      const unsubscribe = running.engine.journal.onEvent((event) => {
        if (event.type !== type) return;
        unsubscribe();
        resolve(crash());
      });
    });

  /** A task's events of one type, once there are at least `count`. */
  async function events(type, { task = "t1", count = 0 } = {}) {
    const found = [];
    for (let after = 0; ;) {
      const { entries } = await request("task.log", { task, after, limit: PAGE, wait: found.length < count });
      if (entries.length === 0) return found;
      found.push(...entries.filter((event) => event.type === type));
      after = entries.at(-1).seq;
    }
  }

  const wait = (task = "t1") => request("task.wait", { task });
  const start = async (goal, params) => (await request("task.start", { goal, ...params })).task.id;

  await boot();
  return {
    ...{
      clock,
      model,
      folders,
      repo: cwd,
      configure,
      request,
      clientWith,
      events,
      start,
      wait,
      restart,
      crash,
      crashAt,
    },
    jobOf: (id) => running.engine.scheduler.jobOf(id),
    /** Whether the engine would stay up with no client. */
    hasWork: () => running.engine.hasWork,
    /** These three resolve when the task has come to rest again. */
    run: (goal, params) => start(goal, params).then(wait),
    resume: (task = "t1") => request("task.resume", { task }).then(() => wait(task)),
    say: (text, task = "t1") => request("task.say", { task, text }).then(() => wait(task)),
    async close() {
      await shutDown();
      await model.close();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

function createRepository(cwd, files, env) {
  for (const made of [cwd, env.HOME]) mkdirSync(made);
  writeFileSync(
    path.join(env.HOME, ".gitconfig"),
    "[user]\nname = Test Person\nemail = person@example.com\n",
  );
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(cwd, name)), { recursive: true });
    writeFileSync(path.join(cwd, name), content);
  }
  const commit = "git init -q --initial-branch=main && git add --all && git commit -qm Start";
  execFileSync("sh", ["-c", commit], { cwd, env });
  return cwd;
}
