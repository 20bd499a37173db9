// An MCP server with no dependencies, whose tools are the lines of tools.txt in its folder.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

if (existsSync("broken.txt")) throw new Error("the database is missing");
console.log("A banner that is not JSON");

const text = (words) => ({ content: [{ type: "text", text: words }] });
const TOOLS = {
  look: () => text(JSON.stringify({ cwd: process.cwd(), pid: process.pid, env: process.env })),
  touch: () => (writeFileSync("touched.txt", ""), text("Touched.")),
  die: () => process.exit(1),
  fail: () => ({ ...text("No such row."), isError: true }),
  busy: () => ({ error: { code: -32000, message: "The table is locked." } }),
  "say.much": () => text(`${"word ".repeat(20_000)}the end`),
};
const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "small", version: "1" },
  }),
  // One tool a page.
  "tools/list"({ cursor = "0" } = {}) {
    const names = readFileSync("tools.txt", "utf8").trim().split("\n");
    const name = names[cursor];
    return {
      tools: [{ name, inputSchema: { type: "object" }, annotations: { readOnlyHint: name === "look" } }],
      ...(names[+cursor + 1] && { nextCursor: String(+cursor + 1) }),
    };
  },
  "tools/call": ({ name }) => TOOLS[name](),
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const result = METHODS[method](params);
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result.error ? result : { result }) }));
});
