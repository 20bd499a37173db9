import path from "node:path";
import { writeConfigKey } from "../../engine/config/write.ts";
import { CONFIG_FILE, locateFolders } from "../../engine/folders.ts";
import { withKey } from "../../engine/model/key-command.ts";
import { clientEnv } from "../../protocol/environment.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import type { Findings, SetUp } from "../../ui/host.ts";

/** The first run's steps. They look at the machine as `pitwall doctor` does. */
export function createSetUp({
  channel,
  cwd,
  env,
}: {
  channel: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
}): SetUp {
  return {
    async examine() {
      const checks = await (await import("../examine.ts")).examine(cwd, env);
      const finding = (name: keyof Findings): Findings["key"] => {
        const check = checks.find((candidate) => candidate.name === name);
        return { ok: check?.status === "ok", detail: check?.detail ?? "" };
      };
      return { key: finding("key"), sandbox: finding("sandbox") };
    },
    async useKey(client, key) {
      env.ANTHROPIC_API_KEY = key;
      await client.request("hello", { protocol: PROTOCOL_VERSION, channel, cwd, env: clientEnv(env) });
    },
    async saveKeyCommand(command) {
      await withKey({ ...env, ANTHROPIC_API_KEY: undefined, ANTHROPIC_AUTH_TOKEN: undefined }, command);
      writeConfigKey(locateFolders(env).config, ["model", "keyCommand"], command);
    },
    saveCheck: (root, check) => writeConfigKey(path.join(root, CONFIG_FILE), ["check"], check),
  };
}
