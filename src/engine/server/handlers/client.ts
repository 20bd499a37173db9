import { once } from "node:events";
import { isInstallReplaced } from "../../../assets.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { copyOf } from "../../../protocol/reducer/reduce.ts";
import { pack } from "../../../protocol/snapshot.ts";
import { PROTOCOL_VERSION } from "../../../protocol/wire.ts";
import { UPGRADED } from "../../services/errors.ts";
import { openSecondShell } from "../../tasks/attach.ts";
import { recallSecrets } from "../../tasks/binding.ts";
import { viewOf } from "../../tasks/handlers.ts";
import { followMovedRepository, ownerOf } from "../../tasks/projects.ts";
import { attachToAgent } from "../../tasks/terminal.ts";
import type { Connection, ServerHandlers } from "../connection.ts";
import manifest from "../../../../package.json" with { type: "json" };

// Commands about the connection itself: its greeting, its subscriptions and the shell that it attaches to.

export const CLIENT_HANDLERS = {
  async hello({ channel, cwd, env, version }, connection) {
    const upgrade = await stopIfOutdated(connection, version);
    const recovered =
      channel === "cli" || channel === "cockpit" ? connection.engine.recoveryNotices.splice(0) : [];
    const notice = recovered.length > 0 ? [...recovered, upgrade ?? ""].join("\n").trim() : upgrade;
    const { journal, keyring, secrets } = connection.engine;
    const { id: person, name } = ownerOf(journal);
    connection.caller = { actor: { person, name, channel }, cwd, env };
    // A phone brings no variables of its own, and would pass for the holder of a provider that needs no key.
    if (!channel.startsWith("phone ")) keyring.add(env);
    // The rules load late, and may be gone after an upgrade. The engine must still answer, if only to be stopped.
    await secrets.learnFromEnvironment(env).catch(console.error);
    await followMovedRepository(connection.engine, cwd);
    await recallSecrets(connection.engine);
    return { protocol: PROTOCOL_VERSION, version: manifest.version, pid: process.pid, notice };
  },

  "engine.stop"(_params, { stopEngine }) {
    stopEngine.abort();
    return null;
  },

  ping: () => null,

  subscribe(_params, connection) {
    connection.subscribe();
    // More events may be appended before the reply is written.
    return pack(copyOf(connection.engine.journal.state));
  },

  async "panes.watch"({ panes }, connection) {
    const sizes = panes.map(
      async ({ task, ...size }) => [(await connection.job(task)).ids.task, size] as const,
    );
    connection.panes.watch(new Map(await Promise.all(sizes)));
    return null;
  },

  async "shell.attach"({ task, second, ...size }, connection) {
    if (connection.shell) throw new UsageError("This connection already holds a shell.");
    const { caller } = connection;
    const onData = (text: string): void => connection.push("terminal", text);
    const found = connection.job(task);
    // Set at once, so that keys which arrive early wait for the shell, and a client that leaves hands it back.
    const shell = found.then((job) =>
      second ? openSecondShell(job, size, caller.actor, onData) : attachToAgent(job, size, caller, onData),
    );
    connection.shell = shell;
    const { ended } = await shell.catch((error: unknown) => {
      connection.shell = undefined;
      throw error;
    });
    ended
      .then(async (reason) => {
        if (connection.shell !== shell) return;
        // After `exit`, as after Ctrl-], the client goes on only once the files are saved.
        if (reason === null) return connection.handBack().finally(() => connection.push("detached", null));
        connection.push("detached", reason);
        await connection.handBack();
      })
      .catch((error: unknown) => console.error("Could not hand a shell back:", error));
    return viewOf(await found);
  },

  async "shell.input"({ keys }, { shell }) {
    (await shell)?.write(keys);
    return null;
  },

  async "shell.resize"(size, { shell }) {
    (await shell)?.resize(size);
    return null;
  },

  async "shell.detach"(_params, connection) {
    await connection.handBack();
    return null;
  },
} satisfies Partial<ServerHandlers>;

/**
 * An outdated engine that nobody needs stops, and the client that found it starts the new one.
 * One that is needed goes on, and this returns what to tell the person.
 */
async function stopIfOutdated(
  { engine, stopEngine, gone }: Connection,
  clientVersion = "",
): Promise<string | undefined> {
  const isNewer =
    releaseOf(clientVersion).localeCompare(releaseOf(manifest.version), "en", { numeric: true }) > 0;
  if (!isNewer && !isInstallReplaced()) return undefined;
  if (engine.hasWork || engine.clients > 1) return UPGRADED;
  stopEngine.abort();
  // No answer: for a client, a closed socket means that the state folder is free.
  await once(gone, "abort");
  throw new Failure("The engine has given way to a newer pitwall.");
}

function releaseOf(version: string): string {
  return version.replace(/[-+].*/, "");
}
