// Compares the stand-in with recorded Messages API streams: node scripts/compare-streams.js FOLDER
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { importSource } from "./import-source.js";

/** The stand-in sends these, which older recordings lack. */
const NEWER = [
  /\.(diagnostics|stop_details|caller)\b/,
  /\.usage\.(cache_creation|inference_geo|output_tokens_details)\b/,
  /^message_delta\.usage\.(input_tokens|cache_)/,
];

/** Recordings made with a beta carry these, which the stand-in does not implement. */
const BETA_ONLY = [/\.usage\.iterations\b/, /\.stop_details\.fallback_/];

const REQUEST = {
  model: "claude-opus-5-6",
  max_tokens: 16_000,
  thinking: { type: "adaptive", display: "summarized" },
  messages: [{ role: "user", content: "Hello" }],
};

/** A stream's events, and the message that the SDK makes of them. */
async function parse(sse) {
  const events = [...sse.matchAll(/^event: (.*)\ndata: (.*)$/gm)].map(([, name, data]) => ({
    name,
    ...JSON.parse(data),
  }));
  const fetch = async () => new Response(sse, { headers: { "content-type": "text/event-stream" } });
  const replay = new Anthropic({ apiKey: "unused", fetch });
  return { events, message: await replay.beta.messages.stream(REQUEST).finalMessage() };
}

/** The reply that says what a recording said. */
function replyFor({ events, message }) {
  const blocks = message.content.map((block, index) => {
    const own = events.filter((event) => event.index === index);
    if (own.at(-1).type === "content_block_stop") return block;
    // Cut input: add a field to lose, and cut just inside it.
    const input = { ...block.input, lost: "text" };
    return { ...block, input, cutAt: JSON.stringify(input).length - 'xt"}'.length };
  });
  return { blocks, stop: message.stop_reason };
}

/** Each field's path and JSON type. What a tool takes as input is content, not shape. */
function shape(value, path) {
  if (value === null) return [`${path}: null`];
  if (Array.isArray(value)) return [`${path}: array`, ...value.flatMap((item) => shape(item, `${path}[]`))];
  if (typeof value !== "object" || path.endsWith(".input")) return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) =>
    inner === undefined ? [] : shape(inner, `${path}.${key}`),
  );
}

function shapes({ events, message }) {
  const kind = (event) => event.delta?.type ?? event.content_block?.type ?? event.type;
  return new Set([...events.flatMap((event) => shape(event, kind(event))), ...shape(message, "final")]);
}

/** The order of events. How text is split, and where pings fall, varies between recordings. */
function sequence({ events }) {
  return events
    .filter(({ type }) => type !== "ping")
    .map(({ name, type, index, content_block, delta }) => {
      const empty = delta && Object.values(delta).includes("") && "empty";
      return [name, type, index, content_block?.type, delta?.type, empty]
        .filter((part) => part || part === 0)
        .join(" ");
    })
    .filter((step, position, steps) => step !== steps[position - 1]);
}

/** What the message says, without the ids and signatures that differ each time. */
function meaning({ message: { role, stop_reason, stop_sequence, content } }) {
  const blocks = content.map(({ type, text, thinking, name, input }) => ({
    type,
    text,
    thinking,
    name,
    input,
  }));
  return { role, stop_reason, stop_sequence, blocks };
}

function differences(real, ours) {
  const onlyIn = (one, other, excused) =>
    [...shapes(one)].filter(
      (field) => !shapes(other).has(field) && !excused.some((rule) => rule.test(field)),
    );
  const unequal = (view) => {
    const [recorded, played] = [view(real), view(ours)];
    if (isDeepStrictEqual(recorded, played)) return [];
    return [
      `recorded ${view.name}: ${JSON.stringify(recorded)}`,
      `stand-in ${view.name}: ${JSON.stringify(played)}`,
    ];
  };
  return [
    ...unequal(sequence),
    ...unequal(meaning),
    ...onlyIn(real, ours, BETA_ONLY).map((field) => `missing ${field}`),
    ...onlyIn(ours, real, NEWER).map((field) => `extra ${field}`),
  ];
}

async function checkCompactionIsRefused(client) {
  const edits = [{ type: "compact_20260112" }];
  const request = { ...REQUEST, betas: ["compact-2026-01-12"], context_management: { edits } };
  const error = await client.beta.messages.create(request).catch((thrown) => thrown);
  const explicit = error.status === 400 && error.message.includes("not implemented");
  return {
    verdict: "not compared: server-side compaction is answered with a 'not implemented' error",
    problems: explicit ? [] : ["compaction was not refused as not implemented"],
  };
}

async function compare(sse, startStandIn) {
  const real = await parse(sse);
  const standIn = await startStandIn({ script: () => replyFor(real) });
  const client = new Anthropic({ baseURL: standIn.url, apiKey: "unused", maxRetries: 0 });
  try {
    if (real.message.content.some(({ type }) => type === "compaction"))
      return await checkCompactionIsRefused(client);
    const response = await client.messages.create({ ...REQUEST, stream: true }).asResponse();
    return { verdict: "agrees", problems: differences(real, await parse(await response.text())) };
  } finally {
    await standIn.close();
  }
}

const folder = process.argv[2] ?? "";
const recordings = (await readdir(folder).catch(() => [])).filter((name) => name.endsWith(".sse"));
if (recordings.length === 0) {
  console.error("Give a folder that holds recorded .sse files: node scripts/compare-streams.js FOLDER");
  process.exit(2);
}

const { startStandIn } = await importSource("src/standin/server.ts");
for (const name of recordings.sort()) {
  const { verdict, problems } = await compare(await readFile(join(folder, name), "utf8"), startStandIn).catch(
    (error) => ({ problems: [error.message] }),
  );
  console.log([`${name}: ${problems.length > 0 ? "DIFFERS" : verdict}`, ...problems].join("\n  "));
  if (problems.length > 0) process.exitCode = 1;
}
