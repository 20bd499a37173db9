import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isActive } from "../../protocol/state.ts";
import { socketTransport } from "../../protocol/wire.ts";
import type { Journal } from "../services/journal/journal.ts";
import { bashParser } from "../services/policy/shell/parse.ts";
import { Connection, type ServerHandlers } from "./connection.ts";
import type { Engine } from "./engine.ts";
import { ATTEMPT_HANDLERS } from "./handlers/attempts.ts";
import { CHANGES_HANDLERS } from "./handlers/changes.ts";
import { CLIENT_HANDLERS } from "./handlers/client.ts";
import { DIFF_HANDLERS } from "./handlers/diff.ts";
import { INSPECTION_HANDLERS } from "./handlers/inspection.ts";
import { PROJECT_HANDLERS } from "./handlers/projects.ts";
import { SEARCH_HANDLERS } from "./handlers/search.ts";
import { SPENDING_HANDLERS } from "./handlers/spending.ts";
import { TASK_HANDLERS } from "./handlers/tasks.ts";
import { TERMINAL_HANDLERS } from "./handlers/terminal.ts";
import { TOOL_HANDLERS } from "./handlers/tools.ts";
import { TURN_HANDLERS } from "./handlers/turns.ts";
import { Remote } from "./phone/remote.ts";

/** Room for a message with all its images. */
const MAX_REQUEST_LENGTH = 32 * 1024 * 1024;
const IDLE_EXIT_MS = 10 * 60_000;
/** After this, the next start recovers whatever is still open. */
const SHUTDOWN_DEADLINE_MS = 30_000;

/** Starting a program blocks the engine, so that waits until a new task has sent its first request. */
const INHIBITOR_DELAY_MS = 250;

// `cat` exits when its input closes, so the sleep inhibitor ends with the engine, even after a crash.
const [INHIBITOR, ...INHIBITOR_ARGS] =
  process.platform === "darwin"
    ? (["caffeinate", "-i", "cat"] as const)
    : (["systemd-inhibit", "--what=idle", "--who=pitwall", "--why=Agents are at work", "cat"] as const);

/** Recovers the engine and serves it until `stop` is aborted, by a client, a signal or idleness. */
export async function serve(engine: Engine, stop: AbortController, onReady: () => void): Promise<void> {
  const { folders } = engine;
  const remote = new Remote(engine, stop);
  const handlers: ServerHandlers = {
    ...CLIENT_HANDLERS,
    ...TASK_HANDLERS,
    ...TERMINAL_HANDLERS,
    ...INSPECTION_HANDLERS,
    ...DIFF_HANDLERS,
    ...CHANGES_HANDLERS,
    ...TURN_HANDLERS,
    ...ATTEMPT_HANDLERS,
    ...PROJECT_HANDLERS,
    ...TOOL_HANDLERS,
    ...SEARCH_HANDLERS,
    ...SPENDING_HANDLERS,
    ...remote.handlers,
    ...engine.featureHandlers,
  };
  await remote.restore();
  await engine.start(stop.signal);
  engine.journal.broken.addEventListener("abort", () => stop.abort());
  remote.open();
  stayAwakeWhileWorking(engine.journal);

  const connections = new Set<Connection>();
  const idle = setTimeout(() => {
    if (connections.size === 0 && !engine.hasWork && !remote.isOn) stop.abort();
    else idle.refresh();
  }, IDLE_EXIT_MS);
  engine.journal.onEvent(() => idle.refresh());

  const server = createServer((socket) => {
    const transport = socketTransport(socket, MAX_REQUEST_LENGTH);
    const connection = new Connection(engine, stop, transport, (command) => handlers[command]);
    connections.add(connection);
    socket.once("close", () => {
      connections.delete(connection);
      idle.refresh();
    });
  });
  rmSync(folders.socket, { force: true });
  await once(server.listen(folders.socket), "listening");
  chmodSync(folders.socket, 0o600);
  onReady();

  if (!stop.signal.aborted) await once(stop.signal, "abort");
  // Clients stay connected to the end, so that for them a closed socket means a stopped engine.
  server.close();
  remote.close();
  const closed = Promise.all([...connections].map((connection) => connection.handBack())).then(() =>
    engine.close(),
  );
  await Promise.race([closed, sleep(SHUTDOWN_DEADLINE_MS, undefined, { ref: false })]);
  clearTimeout(idle);
}

/** The parser's library is loaded from the install, which may be gone by the time of a task's first command. */
export function loadParserWithFirstTask(journal: Journal): void {
  const unsubscribe = journal.onEvent((event) => {
    if (event.type !== "task.moved" || event.state !== "running") return;
    unsubscribe();
    bashParser().catch((error: unknown) => console.error("Could not load the command parser:", error));
  });
}

/** Keeps the machine from idle sleep while any task runs. Does nothing where the program is missing. */
function stayAwakeWhileWorking(journal: Journal): void {
  let inhibitor: ChildProcess | undefined;
  let due: NodeJS.Timeout | undefined;
  function update(): void {
    due = undefined;
    if (Object.values(journal.state.tasks).some(({ state }) => isActive(state))) {
      inhibitor ??= spawn(INHIBITOR, INHIBITOR_ARGS, { stdio: ["pipe", "ignore", "ignore"] }).on(
        "error",
        () => undefined,
      );
    } else {
      inhibitor?.stdin?.destroy();
      inhibitor = undefined;
    }
  }
  journal.onEvent(({ type }) => {
    if (type === "task.moved") due ??= setTimeout(update, INHIBITOR_DELAY_MS).unref();
  });
}
