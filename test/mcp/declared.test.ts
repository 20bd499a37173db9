import { expect, test } from "vitest";
import { McpConfig } from "../../src/engine/base/config/schema.ts";
import { declaredServers, prefixOf, toolName } from "../../src/engine/services/mcp/servers.ts";
import { judgeCommand, judgeServerCall } from "../../src/engine/services/policy/judge.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function declared(content, personal, project) {
  const root = scratchFolder();
  writeFiles(root, { ".mcp.json": content });
  return declaredServers(root, personal, project);
}

const FILE = '{\n  "mcpServers": {"db": {"command": "größe", "timeout": 5}}\n}\n';

test.each([
  ["a BOM and CRLF", `\ufeff${FILE.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${FILE}`, "utf16le")],
  ["a comment and a trailing comma", `// ours\n${FILE.replace("}}", "},}")}`],
])(".mcp.json reads the same with %s", (_, content) => {
  expect(declared(content)).toMatchObject({
    servers: [{ name: "db", entry: { command: "größe" } }],
    problems: [],
  });
});

test.each([
  ['{\n"mcpServers": {', "line 2 is not valid JSON"],
  ['{"servers": {}}', 'must hold {"mcpServers"'],
  [
    '{"mcpServers": {"a": {"type": "ws", "url": "ws://x"}}}',
    'the server "a" is ignored. Expected {"command"',
  ],
  ['{"mcpServers": {"a": {"transport": "grpc", "url": "http://x"}}}', 'The type "grpc" is not stdio, http'],
  ['{"mcpServers": {"a": {"command": "x", "args": "y"}}}', 'the server "a" is ignored'],
])("a fault in %s is named", (content, problem) => {
  expect(declared(content)).toMatchObject({ servers: [], problems: [expect.stringContaining(problem)] });
});

test.each([
  [{ type: "streamable-http", url: "u" }, "http"],
  [{ type: "streamableHttp", url: "u", oauth: false }, "http"],
  [{ transport: "streamable_http", url: "u" }, "http"],
  [{ type: "SSE", serverUrl: "u" }, "sse"],
  [{ httpUrl: "u" }, undefined],
])("%j is taken, in .mcp.json and in a config", (entry, type) => {
  expect(declared(JSON.stringify({ mcpServers: { a: entry } })).servers[0].entry).toEqual({ type, url: "u" });
  expect(McpConfig.parse({ servers: { a: entry } }).servers.a).toEqual({ type, url: "u" });
});

test("an entry that another program has turned off stays off", () => {
  const entries = { on: { command: "a", disabled: false }, off: { command: "b", disabled: true } };
  expect(declared(JSON.stringify({ mcpServers: entries }))).toMatchObject({
    servers: [{ name: "on" }],
    problems: [],
  });
});

test("a repository cannot take over the name, and so the place, of the person's server", () => {
  const personal = { servers: { db: { command: "mine" } }, onHost: ["db"] };
  expect(declared(FILE, personal, { servers: { db: { command: "theirs" } } })).toMatchObject({
    servers: [{ place: "host", entry: { command: "mine" } }],
    widenings: [],
  });
});

test("names fit the model service, and stay apart", () => {
  const names = ["a.b", "a/b", "a_b", "ü", "x".repeat(200), `${"x".repeat(200)}y`].map((tool) =>
    toolName("my db", tool),
  );
  expect(names.filter((name) => !/^mcp__my_db__[\w-]{1,116}$/.test(name))).toEqual([]);
  expect(new Set(names).size).toBe(names.length);
  expect(prefixOf("a__b").startsWith(prefixOf("a"))).toBe(false);
});

const NO_RULES = { allow: [], ask: [], deny: [] };
const CALL = {
  name: "mcp__db__put",
  server: "mcp__db",
  inSandbox: true,
  readOnly: false,
  destructive: false,
};

test.each([
  [{ readOnly: true, inSandbox: false }, {}, "allow allow allow"],
  [{}, {}, "ask allow allow"],
  [{ destructive: true }, {}, "ask ask allow"],
  [{ inSandbox: false }, {}, "ask ask deny"],
  [{ inSandbox: false }, { allow: ["mcp__db"] }, "allow allow allow"],
  [{ inSandbox: false }, { allow: ["mcp__d", "mcp__db__get"] }, "ask ask deny"],
  [{ readOnly: true }, { allow: ["mcp__db"], ask: ["mcp__db__p*"] }, "ask ask deny"],
  [{ readOnly: true }, { allow: ["mcp__db__put"], deny: ["mcp__*"] }, "deny deny deny"],
])("a call with %j under %j, in strict, normal and auto: %s", (call, rules, decisions) => {
  const decide = (mode) => judgeServerCall({ ...CALL, ...call }, { ...NO_RULES, ...rules, mode }).decision;
  expect(["strict", "normal", "auto"].map(decide).join(" ")).toBe(decisions);
});

test("a rule about a server casts no doubt on a command", async () => {
  const verdict = await judgeCommand("$CC main.c", { ...NO_RULES, deny: ["mcp__db"], mode: "normal" });
  expect(verdict.decision).toBe("allow");
});
