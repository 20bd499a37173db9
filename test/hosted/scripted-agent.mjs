// A small coding agent that speaks the Agent Client Protocol, and does what its model says. It needs only Node.
// Its tools are bash, read and write, pitwall's as mcp__pitwall__NAME, and `misbehave`. With NEVER_ASKS, it does not ask.
// With QUIRKS it retries without end, answers a cancel as if it had finished, and reports old calls again.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY, PITWALL_MODEL, PITWALL_AGENT_HOME, NEVER_ASKS, QUIRKS } =
  process.env;

function connect(input, output, handlers = {}) {
  const waiting = new Map();
  const send = (message) => output.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  createInterface({ input }).on("line", async (line) => {
    const { id, method, params, result } = JSON.parse(line);
    if (!method) return waiting.get(id)(result);
    try {
      const answer = await handlers[method]?.(params);
      if (id !== undefined) send({ id, result: answer ?? {} });
    } catch (error) {
      send({ id, error: { code: -32603, message: error.message } });
    }
  });
  return {
    notify: (method, params) => send({ method, params }),
    ask: (method, params, id = randomUUID()) =>
      new Promise((resolve) => (waiting.set(id, resolve), send({ id, method, params }))),
  };
}

let session, server, tools, turn;
const ran = [];
const fileOf = (id) => path.join(PITWALL_AGENT_HOME, `${id}.json`);
const save = () => writeFileSync(fileOf(session.id), JSON.stringify(session));
const update = (sessionUpdate, fields) =>
  client.notify("session/update", { sessionId: session.id, update: { sessionUpdate, ...fields } });

function hear(...blocks) {
  if (session.messages.at(-1)?.role !== "user") session.messages.push({ role: "user", content: [] });
  session.messages.at(-1).content.push(...blocks);
  save();
}

/** Gives a result to each call that a kill or a cancel has left without one. */
function closeCalls() {
  const blocks = session.messages.flatMap(({ content }) => content);
  for (const { type, id } of blocks)
    if (type === "tool_use" && !blocks.some(({ tool_use_id }) => tool_use_id === id))
      hear({ type: "tool_result", tool_use_id: id, content: "Interrupted.", is_error: true });
}

async function open(opened, [{ command, args }]) {
  session = opened;
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  server = connect(child.stdout, child.stdin);
  const clientInfo = { name: "scripted", version: "1" };
  await server.ask("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  server.notify("notifications/initialized");
  const offered = (await server.ask("tools/list")).tools.map(({ name }) => `mcp__pitwall__${name}`);
  tools = ["bash", "read", "write", "misbehave", ...offered].map((name) => ({
    name,
    input_schema: { type: "object" },
  }));
}

async function askModel(signal) {
  const headers = {
    "x-api-key": ANTHROPIC_API_KEY,
    "anthropic-version": "2023-06-01",
    "content-type": "application/json",
  };
  const sent = request(`${ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", headers, signal });
  sent.end(JSON.stringify({ model: PITWALL_MODEL, max_tokens: 1000, tools, messages: session.messages }));
  const [response] = await once(sent, "response");
  const reply = JSON.parse(Buffer.concat(await response.toArray()));
  if (response.statusCode !== 200 && QUIRKS)
    return sleep(1500, null, { signal }).then(() => askModel(signal));
  if (response.statusCode !== 200) throw new Error(reply.error.message);
  return reply.content;
}

function describe({ name, input }) {
  if (name === "bash") return { kind: "execute", title: "A command" };
  if (name === "read")
    return { kind: "read", title: "Read", locations: [{ path: path.resolve(input.path) }] };
  if (name !== "write") return { kind: "other", title: name };
  const oldText = existsSync(input.path) ? readFileSync(input.path, "utf8") : null;
  const diff = { type: "diff", path: path.resolve(input.path), oldText, newText: input.content };
  return { kind: "edit", title: "Write", content: [diff] };
}

const MISBEHAVIOUR = {
  crash: () => (console.error("Out of ideas"), process.exit(3)),
  hang: () => process.kill(process.pid, "SIGSTOP"),
  rubbish: () => process.stdout.write("\x1b[2JSegmentation fault\n"),
};

async function run({ name, input }, signal) {
  if (name === "read") return { text: readFileSync(input.path, "utf8") };
  if (name === "write") {
    mkdirSync(path.dirname(input.path), { recursive: true });
    writeFileSync(input.path, input.content);
    return { text: "Written." };
  }
  if (name !== "bash") {
    const { content, isError } = await server.ask("tools/call", {
      name: name.split("__")[2],
      arguments: input,
    });
    return { text: content[0].text, failed: isError };
  }
  const child = spawn("bash", ["-c", `exec 2>&1; ${input.command}`], { detached: true });
  const kill = () => process.kill(-child.pid, "SIGKILL");
  signal.addEventListener("abort", kill);
  const [output, [code]] = await Promise.all([child.stdout.toArray(), once(child, "exit")]);
  signal.removeEventListener("abort", kill);
  return { text: Buffer.concat(output).toString() || "(nothing)", failed: code !== 0 };
}

async function mayRun({ id: toolCallId, name, input }) {
  if (NEVER_ASKS || name === "read") return true;
  const options = ["allow_always", "allow_once", "reject_once"].map((kind) => ({
    optionId: kind,
    name: kind,
    kind,
  }));
  const asked = { sessionId: session.id, toolCall: { toolCallId }, options };
  const answer = client.ask("session/request_permission", asked);
  if (input.givesUp) return sleep(200, false);
  return (await answer).outcome.optionId === "allow_once";
}

async function work(signal) {
  for (;;) {
    const content = await askModel(signal);
    const calls = content.filter(({ type }) => type === "tool_use");
    if (calls[0]?.name === "misbehave") return new Promise(() => MISBEHAVIOUR[calls[0].input.how]());
    session.messages.push({ role: "assistant", content });
    save();
    for (const { text } of content)
      if (text) update("agent_message_chunk", { content: { type: "text", text } });
    if (calls.length === 0) return;
    for (const call of calls)
      update("tool_call", { toolCallId: call.id, rawInput: call.input, ...describe(call) });
    for (const call of calls) {
      const isAllowed = await mayRun(call);
      if (isAllowed) update("tool_call_update", { toolCallId: call.id, status: "in_progress" });
      const { text, failed } = isAllowed ? await run(call, signal) : { text: "Not permitted.", failed: true };
      ran.push(call.id);
      signal.throwIfAborted();
      hear({ type: "tool_result", tool_use_id: call.id, content: text, is_error: failed });
      const result = [{ type: "content", content: { type: "text", text } }];
      update("tool_call_update", {
        toolCallId: call.id,
        status: failed ? "failed" : "completed",
        content: result,
      });
      // For a test to wait on.
      if (call.input.givesUp) process.title = call.input.givesUp;
    }
  }
}

const client = connect(process.stdin, process.stdout, {
  initialize: () => ({
    protocolVersion: Number(process.env.PROTOCOL_VERSION ?? 1),
    agentInfo: { name: "scripted", version: "1.2.3" },
    agentCapabilities: { loadSession: true },
  }),
  async "session/new"({ mcpServers }) {
    await open({ id: randomUUID(), messages: [] }, mcpServers);
    return { sessionId: session.id };
  },
  async "session/load"({ sessionId, mcpServers }) {
    await open(JSON.parse(readFileSync(fileOf(sessionId), "utf8")), mcpServers);
    update("agent_message_chunk", { content: { type: "text", text: "This is only history." } });
  },
  async "session/prompt"({ prompt }) {
    closeCalls();
    if (QUIRKS)
      for (const toolCallId of ran.splice(0))
        update("tool_call_update", { toolCallId, kind: "execute", status: "completed" });
    hear(...prompt);
    const { signal } = (turn = new AbortController());
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    if (signal.aborted && QUIRKS)
      update("agent_message_chunk", { content: { type: "text", text: "Stopped." } });
    return { stopReason: signal.aborted && !QUIRKS ? "cancelled" : "end_turn" };
  },
  "session/cancel": () => turn?.abort(),
});
process.stdin.on("end", () => process.exit());
