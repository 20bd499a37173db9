import path from "node:path";
import { writeConfigKey } from "../../engine/base/config/file.ts";
import { CONFIG_FILE, locateFolders } from "../../engine/base/folders.ts";
import { withKey } from "../../engine/services/model/key-command.ts";
import { clientEnv } from "../../protocol/environment.ts";
import { Failure } from "../../protocol/failure.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import type { Diagnosis } from "../../ui/state/store.ts";
import type { Onboarding } from "../../ui/state/store.ts";

/** The first run's steps. They look at the machine as `pitwall doctor` does. */
export function createSetUp({
  channel,
  cwd,
  env,
}: {
  channel: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
}): Onboarding {
  function refuseOnServer(way: string): void {
    if (env.PITWALL_HOST) throw new Failure("usage", `That config is on the server. ${way}`);
  }
  return {
    async examine() {
      const checks = await (await import("../examine.ts")).examine(cwd, env);
      const finding = (name: keyof Diagnosis): Diagnosis["key"] => {
        const check = checks.find((candidate) => candidate.name === name);
        // When a server cannot be reached, that is the only check.
        return { ok: check?.status === "ok", detail: (check ?? checks[0])?.detail ?? "" };
      };
      return { key: finding("key"), sandbox: finding("sandbox") };
    },
    async useKey(client, key) {
      env.ANTHROPIC_API_KEY = key;
      await client.request("hello", { protocol: PROTOCOL_VERSION, channel, cwd, env: clientEnv(env) });
    },
    async saveKeyCommand(command) {
      refuseOnServer("Paste the key here, or set model.keyCommand there.");
      await withKey({ ...env, ANTHROPIC_API_KEY: undefined, ANTHROPIC_AUTH_TOKEN: undefined }, command);
      writeConfigKey(locateFolders(env).config, ["model", "keyCommand"], command);
    },
    saveCheck(root, check) {
      refuseOnServer(
        "Keep the check as it is: each task can have its own, and `pitwall init` writes the config.",
      );
      writeConfigKey(path.join(root, CONFIG_FILE), ["check"], check);
    },
  };
}
