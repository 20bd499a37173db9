import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { call } from "../../src/standin/script.ts";
import { createWorld, writeFiles } from "../support/world.ts";

export const SCRIPTED_AGENT = fileURLToPath(new URL("scripted-agent.mjs", import.meta.url));

/** A named agent's file for the scripted agent. */
export const agentFile = ({ asks = true, env = {} } = {}) =>
  `---\ncommand: ${JSON.stringify(["node", SCRIPTED_AGENT])}\nasks: ${asks}\nenv: ${JSON.stringify(env)}\n---\n`;

/** A world in which the person has the agent `scripted`. Its model is the world's stand-in. */
export async function hostedWorld(options) {
  const world = await createWorld(options);
  writeFiles(world.home, { "agents/scripted.md": agentFile() });
  return {
    ...world,
    host: (goal, ...flags) => world.start(goal, "--agent", "scripted", ...flags),
    /** All that the model was sent in the task's latest request. */
    sent: (task = "t1") => JSON.stringify(world.requests(task).at(-1).prompt.messages),
  };
}

export const write = (path, content, text) => call("write", { path, content }, text);
export const pitwallTool = (name, input) => call(`mcp__pitwall__${name}`, input);

export const commandLines = () =>
  readdirSync("/proc").flatMap((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim();
    } catch {
      return [];
    }
  });

/** A command that no other test runs, to find its process by. */
export const longSleep = (() => {
  let count = 0;
  return () => `sleep ${process.pid}${++count}00`;
})();
