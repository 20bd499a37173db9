import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { socketTransport } from "../../protocol/wire.ts";
import { keepWorktreesCurrent } from "../features/editor/follow.ts";
import type { Engine } from "./engine.ts";
import { notifyOfTasks } from "../features/notify/notifier.ts";
import { Remote } from "./phone/remote.ts";
import { recover } from "../tasks/recovery.ts";
import { keepTidy } from "../features/cleanup/keep-tidy.ts";
import { sweepLeftovers } from "../features/cleanup/leftovers.ts";
import { Connection } from "./connection.ts";
import { HANDLERS } from "./handlers/all.ts";
import { stayAwakeWhileWorking } from "./stay-awake.ts";

/** Room for a message with all its images. */
const MAX_REQUEST_LENGTH = 32 * 1024 * 1024;
const IDLE_EXIT_MS = 10 * 60_000;
/** Recovery settles whatever a slower shutdown leaves open. */
const SHUTDOWN_DEADLINE_MS = 30_000;

/** Recovers the engine and serves it until `stop` is aborted, by a client, a signal or idleness. */
export async function serve(engine: Engine, stop: AbortController, onReady: () => void): Promise<void> {
  const { folders } = engine;
  const remote = new Remote(engine, stop);
  await remote.restore();
  // Before recovery, so that the person hears of the tasks that a crash has paused.
  notifyOfTasks(engine, remote, stop.signal);
  engine.recoveryNotices = await recover(engine.journal, engine.scheduler);
  sweepLeftovers(engine);
  engine.journal.broken.addEventListener("abort", () => stop.abort());
  remote.open();
  keepTidy(engine, stop.signal);
  stayAwakeWhileWorking(engine.journal);
  keepWorktreesCurrent(engine);

  const connections = new Set<Connection>();
  const idle = setTimeout(() => {
    if (connections.size === 0 && !engine.hasWork && !remote.isOn) stop.abort();
    else idle.refresh();
  }, IDLE_EXIT_MS);
  engine.journal.onEvent(() => idle.refresh());

  const server = createServer((socket) => {
    const connection = new Connection(
      { engine, remote, stopEngine: stop },
      socketTransport(socket, MAX_REQUEST_LENGTH),
      (command) => HANDLERS[command],
    );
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
