import path from "node:path";
import { readConfig } from "../../engine/base/config/file.ts";
import { locateFolders } from "../../engine/base/folders.ts";
import type { Environment } from "../../protocol/environment.ts";
import { DEFAULT_PREFERENCES, type Preferences } from "../../protocol/values.ts";
import { openCockpit } from "../../ui/cockpit.tsx";
import { type ConnectOptions, connect } from "../connect.ts";
import { createSetUp } from "./set-up.ts";

export type DisplayFlags = Partial<Pick<Preferences, "ascii" | "plain">>;

/** Opens the cockpit with the person's own preferences, on the engine that `options` lead to. */
export async function open(
  flags: DisplayFlags,
  options: ConnectOptions = {},
  banner?: string,
): Promise<void> {
  const preferences = preferencesOf(process.env, flags);
  // A key that the person pastes goes in here, and not into the environment of editors and other children.
  const session = {
    ...options,
    channel: "cockpit",
    cwd: options.cwd ?? process.cwd(),
    env: { ...(options.env ?? process.env) },
  };
  const server = session.env.PITWALL_HOST;
  await openCockpit({
    connect: (onNotice) => connect({ ...session, onNotice }),
    onboarding: createSetUp(session),
    historyFile: path.join(locateFolders(session.env).state, "cockpit.json"),
    preferences,
    banner: banner ?? (server ? `On ${server}. Tasks go on while you are away.` : undefined),
  }).finally(async () => server && (await import("../server/ports.ts")).closeForwards());
}

function preferencesOf(env: Environment, flags: DisplayFlags): Preferences {
  const own = readConfig(locateFolders(env).config).values.cockpit;
  const locale = env.LC_ALL || env.LC_CTYPE || env.LANG;
  return {
    ...DEFAULT_PREFERENCES,
    ...own,
    ascii: flags.ascii ?? (own?.ascii || (!!locale && !/utf-?8/i.test(locale))),
    plain: flags.plain ?? (own?.plain || env.TERM === "dumb"),
  };
}
