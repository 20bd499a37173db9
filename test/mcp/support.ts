import { readFileSync } from "node:fs";

export const SMALL = { command: "node", args: ["server.mjs"] };

export const mcpJson = (mcpServers) => ({ ".mcp.json": JSON.stringify({ mcpServers }) });

export const smallServer = (...tools) => ({
  "server.mjs": readFileSync(new URL("small-server.js", import.meta.url)),
  "tools.txt": tools.join("\n"),
});

export const serverTools = ({ body }) =>
  body.tools.map(({ name }) => name).filter((name) => name.startsWith("mcp__"));

/** The content of each tool result in the task's latest window. */
export const results = (world, task = "t1") =>
  world
    .requests(task)
    .at(-1)
    .body.messages.flatMap(({ content }) => content.filter(({ type }) => type === "tool_result"))
    .map(({ content }) => content);
