// A request that is put together from kept bytes is, byte for byte, the one that the SDK writes from all the messages.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Transcript } from "../../src/engine/runtimes/builtin/transcript.ts";
import { Journal } from "../../src/engine/services/journal/journal.ts";
import { anthropicClient, vertexClient } from "../../src/engine/services/model/anthropic/clients.ts";
import { ANTHROPIC, VERTEX } from "../../src/engine/services/model/anthropic/provider.ts";
import { encodeAbridged, encodeRequest } from "../../src/engine/services/model/anthropic/request.ts";
import { httpFetch } from "../../src/engine/services/model/http-fetch.ts";
import { tokensIn, withoutImages } from "../../src/engine/services/model/messages.ts";
import { routeOf } from "../../src/engine/services/network/settings.ts";
import { NO_USAGE } from "../../src/protocol/values.ts";
import { scratchFolder } from "../support/world.ts";

const ENV = {
  ANTHROPIC_API_KEY: "key",
  ANTHROPIC_VERTEX_ACCESS_TOKEN: "token",
  ANTHROPIC_VERTEX_PROJECT_ID: "project",
  CLOUD_ML_REGION: "global",
};
const TOOL = { name: "send", description: "é", input_schema: { type: "object", default: { messages: [] } } };
const PROMPT = { model: "claude-opus-5-6", effort: "high", system: "s", tools: [TOOL] };
const IMAGE = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };

const words = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.constantFrom('"messages":[', "\\ud800", "\u2028$&", "é".repeat(5000)),
);
const userBlock = words.chain((text) =>
  fc.constantFrom<object>(
    { type: "text", text },
    { type: "tool_result", tool_use_id: "t", content: text },
    { type: "tool_result", tool_use_id: "t", content: [{ type: "text", text }, IMAGE] },
    IMAGE,
  ),
);
const replyBlock = words.chain((text) =>
  fc.constantFrom<object>(
    { type: "text", text },
    { type: "thinking", thinking: text, signature: "sig" },
    { type: "tool_use", id: "t", name: "send", input: { text, 7: 1e21 } },
  ),
);
const step = fc.record({
  kind: fc.oneof(
    { weight: 2, arbitrary: fc.constant("turn") },
    fc.constantFrom("failed", "warm", "summary", "rewind", "fork", "compaction", "restart"),
  ),
  said: fc.array(userBlock, { minLength: 1, maxLength: 3 }),
  reply: fc.array(replyBlock, { minLength: 1, maxLength: 3 }),
  back: fc.nat(3),
});

/** One task's events in a real journal, beside a plain list of the messages that they must come to. */
class Conversation {
  journal: Journal;
  ids = { task: randomUUID(), execution: randomUUID(), session: "" };
  said: { message: { role: string; content: object[] }; seq: number }[] = [];
  transcript!: Transcript;

  constructor(
    private readonly file: string,
    private readonly prompt: object,
  ) {
    this.journal = new Journal(file);
    this.openWindow();
  }

  get messages() {
    return this.said.map(({ message }) => message);
  }

  get answered() {
    return Math.max(
      0,
      this.messages.findLastIndex(({ role }) => role === "assistant"),
    );
  }

  openWindow() {
    this.ids.session = randomUUID();
    const [agentVersion, part] = [this.prompt, []].map((body) => this.journal.blobs.put(body));
    const parts = { agentVersion, projectPart: part, taskPart: part };
    this.journal.append({ type: "session.started", ...this.ids, cause: "start", model: "m", ...parts });
    this.said = [];
    this.load();
  }

  add(message) {
    const { journal, ids } = this;
    const body = journal.blobs.put(message.content);
    const usage = { ...NO_USAGE, savedUsd: 0 };
    const details = { text: "", calls: [], final: false, sentAt: 0, usage };
    journal.append(
      message.role === "user"
        ? { type: "model.requested", ...ids, blocks: [body] }
        : { type: "model.replied", ...ids, body, ...details, sentDigest: this.transcript.digestOfNew() },
    );
    this.said.push({ message, seq: journal.state.seq });
  }

  rewind(turns) {
    const last = this.said.filter(({ message }) => message.role === "assistant").at(-1 - turns);
    if (!last) return;
    const by = { person: randomUUID(), name: "me", channel: "cli" };
    const state = { ...this.journal.state.sessions[this.ids.session] };
    this.journal.append(
      { type: "task.rewound", task: this.ids.task, to: last.seq, turn: 1, by },
      { type: "session.restored", ...this.ids, text: "", state },
    );
    this.said = this.said.filter(({ seq }) => seq <= last.seq);
  }

  fork() {
    const { messages } = this;
    this.ids.task = randomUUID();
    this.openWindow();
    for (const message of messages) this.add(message);
  }

  restart() {
    this.journal.close();
    this.journal = new Journal(this.file);
    this.load();
  }

  private load() {
    const { journal, ids } = this;
    this.transcript = new Transcript(journal, ids.task, journal.state.sessions[ids.session]!);
  }
}

/** Refuses every request, and keeps it. */
async function recordingService() {
  const received: object[] = [];
  const server = createServer(async (request, response) => {
    received.push({ url: request.url, headers: request.headers, body: await text(request) });
    response.writeHead(400).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const fetch = httpFetch(routeOf({}), 60, () => undefined);
  return { received, service: { env: ENV, baseUrl, headers: {}, fetch } };
}

test.each([
  { name: "Anthropic", provider: ANTHROPIC, client: anthropicClient, numRuns: 16 },
  { name: "Vertex", provider: VERTEX, client: vertexClient, numRuns: 4 },
])("$name gets the same bytes through rewinds, forks, compactions and restarts", async (service) => {
  const { received, service: address } = await recordingService();
  const [api, sdk] = [await service.provider.connect(address), await service.client(address)];
  const file = path.join(scratchFolder(), "journal.db");
  const options = { signal: new AbortController().signal, headers: {} };

  const steps = fc.array(step, { minLength: 10, maxLength: 20 });
  const property = fc.asyncProperty(steps, fc.boolean(), fc.boolean(), async (steps, isPlain, isBlind) => {
    const prompt = { ...PROMPT, thinking: isPlain ? null : { type: "adaptive" } };
    const talk = new Conversation(file, prompt);
    const asTaken = (messages) => (isBlind ? messages.map(withoutImages) : messages);

    async function compare(request, messages) {
      const { maxTokens } = request;
      const plain = { prompt, maxTokens, messages: asTaken(structuredClone(messages)) };
      const params = encodeRequest({ ...plain, cachedMessages: talk.answered });
      const own = { ...request, messages: asTaken(request.messages) };
      await Promise.allSettled([
        (maxTokens === 0 ? api.warm!(own, options) : api.stream(own, options)).result,
        maxTokens === 0 ? sdk.create(params) : sdk.stream(params).done(),
      ]);
      expect(received).toHaveLength(2);
      expect(received.pop()).toEqual(received.pop());
    }

    for (const { kind, said, reply, back } of steps) {
      const [message, { transcript, messages }] = [{ role: "user", content: said }, talk];
      if (kind === "turn" || kind === "failed") {
        talk.add(message);
        await compare(transcript.request(100), talk.messages);
        if (kind === "turn") talk.add({ role: "assistant", content: reply });
      }
      if (kind === "warm") await compare(transcript.lastRequest(), messages.slice(0, talk.answered));
      if (kind === "summary") {
        const asked = [...transcript.messages.slice(0, -1 - back), message];
        await compare(transcript.request(100, asked), [...messages.slice(0, -1 - back), message]);
      }
      if (kind === "rewind") talk.rewind(back);
      if (kind === "fork") talk.fork();
      if (kind === "compaction") talk.openWindow();
      if (kind === "restart") talk.restart();
      expect(talk.transcript.tokens).toBe(tokensIn(talk.messages.flatMap(({ content }) => content)));
      expect(talk.transcript.firstChange()).toBeNull();
    }
    talk.journal.close();
  });
  await fc.assert(property, { seed: 1, numRuns: service.numRuns });
});

test("a long conversation's old messages are encoded once, and go out in a few chunks", () => {
  const prompt = { ...PROMPT, thinking: { type: "adaptive" } };
  const messages: object[] = [];
  let encoded = 0;
  const toJSON = () => (encoded++, { type: "thinking", thinking: "t".repeat(1000) });
  const turns = Array.from({ length: 1000 }, () => {
    const cachedMessages = messages.length - 1;
    messages.push({ role: "user", content: [{ type: "text", text: "Go on." }] });
    const { params, fill } = encodeAbridged({ prompt, messages, cachedMessages, maxTokens: 1 }, true);
    messages.push({ role: "assistant", content: [{ type: "thinking", toJSON }] });
    return fill?.(JSON.stringify(params)) ?? [];
  });
  // Once among the newest messages, and once to be kept.
  expect(encoded).toBeLessThanOrEqual(2 * turns.length);
  expect(Math.max(...turns.map(({ length }) => length))).toBeLessThan(16);
  expect(JSON.parse(Buffer.concat(turns.at(-1)!).toString()).messages).toHaveLength(1999);
});
