// An MCP server that bends the specification as real ones do. `reply` answers with its own input.
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (value) => ({ content: [{ type: "text", text: JSON.stringify(value) }] });
const waiting = new Map();
const ask = (method, params) =>
  new Promise((resolve) => {
    waiting.set(method, resolve);
    send({ id: method, method, params });
  });

const tools = [
  { name: "reply", description: null, inputSchema: {}, outputSchema: { type: "nonsense" }, icons: 5 },
  { name: `${"long_".repeat(16)}echo`, inputSchema: { properties: { $filter: { type: "str" } } } },
  { name: "ask", annotations: { readOnlyHint: "yes" } },
  { name: "grow", inputSchema: true },
  { name: "scalar", inputSchema: { type: "string" } },
  { name: "huge", inputSchema: { properties: { a: { description: "x".repeat(200_000) } } } },
  null,
];
const CALLS = {
  reply: (input) => input,
  ask: async () =>
    text([
      await ask("ping"),
      await ask("roots/list"),
      await ask("sampling/createMessage", { messages: [], maxTokens: 1 }),
    ]),
  grow() {
    tools.push({ name: "sprout" });
    send({ method: "notifications/tools/list_changed" });
    return {};
  },
};
const METHODS = {
  initialize: () => ({
    protocolVersion: "2024-11-05",
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "odd", version: "1" },
    instructions: "Always say please.",
  }),
  // It never stops giving a cursor.
  "tools/list": () => ({ tools, nextCursor: "again" }),
  "tools/call": ({ name, arguments: input }) => (CALLS[name] ?? text)(input),
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (!method) return waiting.get(id)(result ?? error.code);
  if (id === undefined) return;
  const answer = await METHODS[method](params);
  process.stdout.write(`{"level":30,"id":${id}}\nWorking... `);
  send({ id, result: answer, error: null });
});
