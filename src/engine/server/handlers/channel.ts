import manifest from "../../../../package.json" with { type: "json" };
import { PROTOCOL_VERSION } from "../../../protocol/wire.ts";
import { recallSecrets } from "../../tasks/binding.ts";
import { followMovedRepository, ownerOf } from "../../tasks/projects.ts";
import type { Handlers } from "../connection.ts";
import { giveWayToUpgrade } from "../upgrade.ts";

export const CHANNEL_HANDLERS = {
  async hello({ channel, cwd, env, version }, connection) {
    const upgrade = await giveWayToUpgrade(connection, version);
    const recovered =
      channel === "cli" || channel === "cockpit" ? connection.engine.recoveryNotices.splice(0) : [];
    const notice = recovered.length > 0 ? [...recovered, upgrade ?? ""].join("\n").trim() : upgrade;
    const { journal, keyring, secrets } = connection.engine;
    const { id: person, name } = ownerOf(journal);
    connection.caller = { actor: { person, name, channel }, cwd, env };
    keyring.add(env);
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
    return connection.engine.journal.state;
  },

  async "panes.watch"({ panes }, connection) {
    const sizes = panes.map(
      async ({ task, ...size }) => [(await connection.job(task)).ids.task, size] as const,
    );
    connection.panes.watch(new Map(await Promise.all(sizes)));
    return null;
  },
} satisfies Partial<Handlers>;
