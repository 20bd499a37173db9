import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { writeConfigKey } from "../../engine/base/config/file.ts";
import { CONFIG_FILE, locateFolders } from "../../engine/base/folders.ts";
import { clientEnv } from "../../protocol/environment.ts";
import { UsageError } from "../../protocol/failure.ts";
import { SHIPPED_AGENTS } from "../../protocol/hosted.ts";
import { DEFAULT_PROVIDER, PROVIDERS } from "../../protocol/providers.ts";
import type { Preferences } from "../../protocol/values.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import { openingOf } from "../../ui/connection/opening.ts";
import type { Diagnosis, Onboarding } from "../../ui/state/store.ts";
import { connect, type ConnectOptions } from "../shared/connect.ts";
import { preferencesOf } from "../shared/preferences.ts";
import type { Caller } from "../ssh/client.ts";

/** A running engine answers `hello` within this time. */
const HELLO_MS = 15;

export type DisplayFlags = Partial<Pick<Preferences, "ascii" | "plain">>;

/** Opens the cockpit with the person's own preferences, on the engine that `options` lead to. */
export async function runCockpit(
  flags: DisplayFlags,
  options: ConnectOptions = {},
  banner?: string,
): Promise<void> {
  const preferences = preferencesOf(process.env, flags);
  // A key that the person pastes goes in here, and not into the environment of editors and other children.
  const caller = {
    ...options,
    channel: "cockpit",
    cwd: options.cwd ?? process.cwd(),
    env: { ...(options.env ?? process.env) },
  };
  const server = caller.env.PITWALL_HOST;
  const notices: string[] = [];
  const connecting = connect({ ...caller, onNotice: (notice) => notices.push(notice) }).then((client) => ({
    ...openingOf(client),
    notices,
  }));
  try {
    // Loading the cockpit blocks this process. Meanwhile the engine answers the first requests, or starts.
    await Promise.race([connecting, sleep(HELLO_MS)]);
    const { openCockpit } = await import("../../ui/cockpit.tsx");
    await openCockpit({
      connecting,
      connect: () => connect(caller),
      onboarding: createOnboarding(caller),
      historyFile: path.join(locateFolders(caller.env).state, "cockpit.json"),
      preferences,
      banner: banner ?? (server ? `On ${server}. Tasks go on while you are away.` : undefined),
    });
  } finally {
    (await connecting.catch(() => null))?.client.close();
    if (server) (await import("../ssh/client.ts")).closeForwards();
  }
}

/** The first run's steps. They look at the machine as `pitwall doctor` does. */
function createOnboarding({ channel, cwd, env }: Caller): Onboarding {
  function refuseOnServer(advice: string): void {
    if (env.PITWALL_HOST) throw new UsageError(`That config is on the server. ${advice}`);
  }
  return {
    async examine() {
      const checks = await (await import("./doctor.ts")).diagnose(cwd, env);
      const finding = (name: string): Diagnosis["key"] => {
        const check = checks.find((candidate) => candidate.name === name);
        // When a server cannot be reached, that is the only check.
        return { ok: check?.status === "ok", detail: (check ?? checks[0])?.detail ?? "" };
      };
      const agents = SHIPPED_AGENTS.filter((name) => finding(name).ok);
      return { key: finding("key"), sandbox: finding("sandbox"), agents };
    },
    async useKey(client, provider, key) {
      const [variable = ""] = PROVIDERS[provider].keys;
      env[variable] = key;
      if (env.PITWALL_HOST) (await import("../ssh/client.ts")).askedProviders.add(provider);
      await client.request("hello", { protocol: PROTOCOL_VERSION, channel, cwd, env: clientEnv(env) });
    },
    async saveProvider(setup) {
      // The default needs no saving, so a pasted key for it also works with a server.
      if (env.PITWALL_HOST && setup.provider === DEFAULT_PROVIDER && !setup.keyCommand) return;
      refuseOnServer("Set model.provider or model.keyCommand there, or choose the provider for each task.");
      await (await import("./provider.ts")).saveProvider(setup, env);
    },
    saveCheck(root, check) {
      refuseOnServer(
        "Keep the check as it is: each task can have its own, and `pitwall init` writes the config.",
      );
      writeConfigKey(path.join(root, CONFIG_FILE), ["check"], check);
    },
  };
}
