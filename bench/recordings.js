// Compares the stand-ins with public recordings of the real services. docs/figures.md has the method and the result.
// Usage: node bench/recordings.js VERCEL_AI PYDANTIC_AI    (checkouts or bare clones of the two repositories)
import { execFileSync } from "node:child_process";
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse as parseYaml } from "yaml";
import { importSource } from "../scripts/import-source.js";

const [vercel, pydantic] = process.argv.slice(2);
if (!pydantic) {
  console.error(
    "Give clones of vercel/ai and pydantic/pydantic-ai: node bench/recordings.js VERCEL_AI PYDANTIC_AI",
  );
  process.exit(2);
}

const { startStandIn, sealReasoning, ENCRYPTED } = await importSource(
  "src/standin/server.ts",
  "src/standin/providers/conversation.ts",
  "src/standin/providers/responses-request.ts",
);

const CASSETTES = "tests/models/cassettes";
/** Larger cassettes hold images and documents, and are slow to parse. */
const MAX_CASSETTE_BYTES = 40_000;
/** What a tool takes, and what a response repeats of the request, is content and not shape. */
const OPAQUE = /\.(args|tools|metadata|response\.reasoning)$/;

const git = (repo, args) => execFileSync("git", ["-C", repo, ...args], { maxBuffer: 2 ** 30 });
const show = (repo, file) => git(repo, ["show", `HEAD:${file}`]).toString();
const eventsOf = (sse) => [...sse.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data));
const joined = (list) => list.filter(Boolean).join("");

/** A fixture of Vercel's has one event on each line, and may hold several responses in a row. */
function fixture(name) {
  const lines = show(vercel, `packages/${name.replace(/[^/]+$/, "__fixtures__/$&")}.chunks.txt`).split("\n");
  const streams = [];
  for (const event of lines.filter(Boolean).map((line) => JSON.parse(line))) {
    if (streams.length === 0 || event.type === "response.created") streams.push([]);
    streams.at(-1).push(event);
  }
  return streams.map((events, at) => ({ name: `${name} #${at + 1}`, events }));
}

function cassette(name) {
  return parseYaml(show(pydantic, posix.join(CASSETTES, `${name}.yaml`))).interactions.map(
    ({ response }, at) => ({
      name: `${name} #${at + 1}`,
      events: eventsOf(String(response.body.string)),
    }),
  );
}

const OPENROUTER_MODELS = ["google/gemini-2.5-flash", "google/gemini-3.1-pro-preview"];
const HELLO = [{ role: "user", content: "Hello" }];
const deltasOf = (events) => events.flatMap(({ choices }) => choices.map(({ delta }) => delta));

const CHAT = {
  kind: () => "chunk",
  steps: ({ choices: [choice], usage }) => [
    (choice?.delta.reasoning_content || choice?.delta.reasoning_details?.length > 0) && "reasoning",
    choice?.delta.content && "text",
    choice?.delta.tool_calls?.[0].id && "call",
    choice?.delta.tool_calls?.[0].function.arguments && "arguments",
    choice?.finish_reason,
    usage && "usage",
  ],
  blocks(events) {
    const deltas = deltasOf(events);
    const thinking = joined(deltas.map((delta) => delta.reasoning_content ?? delta.reasoning));
    const thinks = thinking || deltas.some((delta) => delta.reasoning_details?.length > 0);
    const text = joined(deltas.map(({ content }) => content));
    const fragments = deltas.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function));
    const input = fragments.length > 0 && JSON.parse(joined(fragments.map((fragment) => fragment.arguments)));
    return [
      thinks && { type: "thinking", thinking },
      text && { type: "text", text },
      input && { type: "tool_use", name: fragments[0].name, input },
    ].filter(Boolean);
  },
};

const APIS = {
  openai: {
    streams: () => [
      ...fixture("openai/src/responses/openai-reasoning-encrypted-content.1"),
      ...fixture("openai/src/responses/openai-error.1"),
      ...cassette("test_openai_responses/test_openai_responses_stream"),
    ],
    path: () => "/v1/responses",
    request: (model, [first]) => ({
      ...{ model, input: HELLO, stream: true, store: false },
      ...{
        include: ["reasoning.encrypted_content"],
        reasoning: { summary: first.response.reasoning.summary },
      },
    }),
    kind: ({ type }) => type,
    steps: ({ type, item }) => [joined([type, item && ` ${item.type}`])],
    blocks: (events) =>
      events.at(-1).response.output.map((item) => {
        if (item.type === "reasoning")
          return { type: "thinking", thinking: joined(item.summary.map(({ text }) => text)) };
        if (item.type === "message") return { type: "text", text: item.content[0].text };
        return { type: "tool_use", name: item.name, input: JSON.parse(item.arguments) };
      }),
    fault: (events) =>
      events.at(-1).type === "response.failed" && { type: "error_event", status: 402, after: 2 },
    folders: [`${CASSETTES}/test_openai_responses`],
    uri: /^https:\/\/api\.openai\.com\/v1\/responses$/,
    adapt: (body) => ({ ...body, model: body.model.startsWith("gpt-4") ? "gpt-4.1" : "gpt-5.5" }),
  },

  "openai-compatible": {
    ...CHAT,
    streams: () => [
      ...fixture("deepseek/src/chat/deepseek-tool-call"),
      ...fixture("deepseek/src/chat/deepseek-reasoning"),
      ...fixture("openai/src/chat/openai-text"),
      ...cassette("test_openai/test_run_stream_sync_streams_real_model"),
    ],
    path: () => "/v1/chat/completions",
    request: (model) => ({ model, messages: HELLO, stream: true, stream_options: { include_usage: true } }),
    folders: [`${CASSETTES}/test_openai`, `${CASSETTES}/test_ollama`],
    uri: /\/v1\/chat\/completions$/,
    adapt: (body) => ({ ...body, model: "local-model" }),
  },

  openrouter: {
    ...CHAT,
    streams: () => [
      ...cassette("test_openrouter/test_openrouter_streaming_reasoning"),
      ...cassette("test_openrouter/test_openrouter_stream_with_reasoning"),
      ...cassette("../openrouter/cassettes/test_cache/test_openrouter_cache_streaming_e2e"),
    ],
    path: () => "/api/v1/chat/completions",
    request: (model, [first]) => ({
      model: first.model.startsWith("anthropic/") ? model : "openai/gpt-5.5",
      ...{ messages: HELLO, stream: true },
    }),
    folders: [`${CASSETTES}/test_openrouter`, "tests/models/openrouter/cassettes/test_cache"],
    uri: /^https:\/\/openrouter\.ai\/api\/v1\/chat\/completions$/,
    // Claude's signatures are bound to the conversation, so they cannot be replaced, only left out.
    adapt: (body) =>
      body.model.includes("anthropic/")
        ? {
            ...{ ...body, model: "anthropic/claude-sonnet-5.6" },
            messages: body.messages.map((message) => ({ ...message, reasoning_details: undefined })),
          }
        : {
            ...body,
            model:
              OPENROUTER_MODELS.find((name) => body.model.startsWith(name.replace(/(gemini-\d).*/, "$1"))) ??
              "openai/gpt-5.5",
          },
  },

  google: {
    streams: () => [
      ...fixture("google/src/google-tool-call-gemini3"),
      ...fixture("google/src/google-reasoning-gemini3"),
      ...fixture("google/src/google-text"),
      ...cassette("test_google/test_google_streaming_tool_call_thought_signature").slice(0, 1),
    ],
    path: (uri = "gemini-3") =>
      `/v1beta/models/${/gemini-[12]/.test(uri) ? "gemini-2.5-flash" : "gemini-3.5-flash"}:streamGenerateContent?alt=sse`,
    request: () => ({ contents: [{ role: "user", parts: [{ text: "Hello" }] }] }),
    kind: () => "chunk",
    steps: ({ candidates: [{ content, finishReason }] }) => [
      ...content.parts.flatMap((part) => [
        part.text && "text",
        part.functionCall && "call",
        part.thoughtSignature && "signature",
      ]),
      finishReason,
    ],
    blocks(events) {
      const parts = events.flatMap(({ candidates }) => candidates[0].content.parts);
      const text = joined(parts.map((part) => part.text));
      const calls = parts.flatMap(({ functionCall: call }) =>
        call ? [{ type: "tool_use", name: call.name, input: call.args }] : [],
      );
      return [{ type: "redacted_thinking" }, ...(text ? [{ type: "text", text }] : []), ...calls];
    },
    folders: [`${CASSETTES}/test_google`],
    uri: /^https:\/\/generativelanguage\.googleapis\.com\/v1beta\/models\/.*enerateContent/,
    adapt: (body) => body,
  },
};

/** Each field's path and JSON type. */
function shape(value, path) {
  if (value === null) return [`${path}: null`];
  if (typeof value !== "object" || OPAQUE.test(path)) return [`${path}: ${typeof value}`];
  if (Array.isArray(value)) return value.flatMap((item) => shape(item, `${path}[]`));
  return Object.entries(value).flatMap(([key, inner]) => shape(inner, `${path}.${key}`));
}

const pathOf = (field) => field.replace(/: \w+$/, "");

async function compareStreams(api, standIn, play) {
  const fieldsOf = (events) => new Set(events.flatMap((event) => shape(event, api.kind(event))));
  const orderOf = (events) =>
    events
      .flatMap(api.steps)
      .filter(Boolean)
      .filter((step, at, steps) => step !== steps[at - 1]);
  const recordings = api.streams();
  const known = fieldsOf(recordings.flatMap(({ events }) => events));
  const sent = new Set();
  const problems = new Set();
  for (const { name, events } of recordings) {
    const reply = { blocks: api.blocks(events), fault: api.fault?.(events) || undefined };
    const ours = eventsOf(await play(api.path(), api.request(standIn.model, events), reply));
    if (!isDeepStrictEqual(orderOf(events), orderOf(ours)))
      problems.add(`${name}: recorded ${orderOf(events)}\n    but played ${orderOf(ours)}`);
    for (const field of fieldsOf(ours)) {
      sent.add(pathOf(field));
      if (!known.has(field)) problems.add(`no recording has ${field}`);
    }
  }
  const recorded = new Set([...known].map(pathOf));
  const leftOut = [...recorded].filter((path) => !sent.has(path));
  console.log(`  ${recordings.length} streams, ${problems.size} differences`);
  console.log(`  sends ${recorded.size - leftOut.length} of their ${recorded.size} fields`);
  if (leftOut.length > 0) console.log(`    not ${leftOut.join(", ")}`);
  return [...problems];
}

/** The requests that the real service accepted. */
function* recordedRequests({ folders, uri }) {
  const listing = git(pydantic, ["ls-tree", "-r", "-l", "HEAD", ...folders]).toString();
  for (const [, id, size, file] of listing.matchAll(/^\d+ blob (\w+) +(\d+)\t(.*\.yaml)$/gm)) {
    if (Number(size) > MAX_CASSETTE_BYTES) continue;
    for (const { request, response } of parseYaml(git(pydantic, ["cat-file", "blob", id]).toString())
      .interactions)
      if (uri.test(request.uri) && response.status.code === 200 && request.parsed_body)
        yield { file, ...request };
  }
}

/** Only the real service can check its own signatures, so they are swapped for the stand-in's. */
function resealed(body) {
  return JSON.parse(JSON.stringify(body), (key, value) => {
    if (key === "encrypted_content" && value) return ENCRYPTED.done + sealReasoning(1);
    if (key === "thoughtSignature") return sealReasoning(1);
    return value?.type === "reasoning.encrypted" ? { ...value, data: sealReasoning(1) } : value;
  });
}

async function checkRequests(api, standIn, play) {
  const counts = { accepted: 0, unimplemented: 0 };
  const problems = [];
  for (const { file, uri, parsed_body } of recordedRequests(api)) {
    await play(api.path(uri), resealed(api.adapt(parsed_body)), { text: "Hello" });
    const { refusal } = standIn.requests.at(-1);
    if (!refusal) counts.accepted++;
    else if (refusal.includes("not implemented")) counts.unimplemented++;
    else problems.push(`${file.split("/").at(-1)}: ${refusal}`);
  }
  console.log(
    `  requests: ${counts.accepted} accepted, ${counts.unimplemented} with a feature that is not implemented, ${problems.length} refused`,
  );
  return problems;
}

for (const [provider, api] of Object.entries(APIS)) {
  console.log(provider);
  let next;
  const standIn = await startStandIn({ provider, script: () => next, keepBodies: false });
  async function play(path, body, reply) {
    next = reply;
    const headers = { authorization: "Bearer any", "x-goog-api-key": "any" };
    return (await fetch(standIn.url + path, { method: "POST", headers, body: JSON.stringify(body) })).text();
  }
  const problems = [
    ...(await compareStreams(api, standIn, play)),
    ...(await checkRequests(api, standIn, play)),
  ];
  await standIn.close();
  for (const problem of problems) console.log(`  DIFFERS ${problem}`);
  if (problems.length > 0) process.exitCode = 1;
}
