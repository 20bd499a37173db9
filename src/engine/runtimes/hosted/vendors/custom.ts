import { customLaunch } from "../../../../protocol/hosted.ts";
import { connectAcp } from "./acp.ts";
import type { Vendor } from "./vendor.ts";

/** The command of a named agent's file. It finds the gateway in the variables that its provider's SDKs read. */
export const CUSTOM: Vendor = {
  prepare({ program, commands, home, model, gateway }) {
    const { command, env } = customLaunch({ ...program, command: commands.program }, gateway, model.name);
    const usual: Record<string, string> =
      model.provider === "anthropic"
        ? { ANTHROPIC_BASE_URL: gateway.url, ANTHROPIC_API_KEY: gateway.key }
        : { OPENAI_BASE_URL: `${gateway.url}/v1`, OPENAI_API_KEY: gateway.key };
    return Promise.resolve({ command, env: { ...usual, PITWALL_AGENT_HOME: home, ...env } });
  },
  connect: connectAcp,
};
