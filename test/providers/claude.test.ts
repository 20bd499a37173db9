// Each provider is given a fetch that answers by itself, so nothing here opens a connection.
import { generateKeyPairSync } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { ANTHROPIC, BEDROCK, VERTEX } from "../../src/engine/services/model/anthropic/provider.ts";
import { encodeRequest } from "../../src/engine/services/model/anthropic/request.ts";
import { CertificateError } from "../../src/engine/services/network/errors.ts";

const LOOPBACK = "http://127.0.0.1:9";
const KEY = { ANTHROPIC_API_KEY: "console-key" };
const TOOL = { name: "write", description: "Writes.", input_schema: { type: "object" } };

beforeEach(() => {
  // What the engine's own environment must not add to a request.
  vi.stubEnv("ANTHROPIC_CUSTOM_HEADERS", "x-engine: 1");
  vi.stubEnv("AWS_BEARER_TOKEN_BEDROCK", "the-engines");
  // Keeps Google's library on this machine, should it ever pass the given fetch by.
  vi.stubEnv("HTTPS_PROXY", LOOPBACK);
  vi.stubEnv("NO_PROXY", "");
});
afterEach(() => vi.unstubAllEnvs());

function toolCall(json = "{}", stop = "tool_use") {
  const usage = { input_tokens: 5, output_tokens: 1 };
  const events = [
    { type: "message_start", message: { role: "assistant", content: [], usage } },
    {
      type: "content_block_start",
      index: 0,
      content_block: { type: "tool_use", id: "t", name: "write", input: {} },
    },
    { type: "content_block_delta", index: 0, delta: { type: "input_json_delta", partial_json: json } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: stop }, usage },
    { type: "message_stop" },
  ];
  const body = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(body, { headers: { "content-type": "text/event-stream" } });
}

function promptFor(name, { provider = ANTHROPIC, plain = false, effort = "xhigh" } = {}) {
  const { thinking, providerOptions, tools } = provider.capabilities({
    name,
    plain,
    webSearch: true,
    baseUrl: null,
  });
  return { model: name, effort, system: "s", thinking, providerOptions, tools: [TOOL, ...tools] };
}

async function connect(provider, env, { answer = () => undefined, headers = {} } = {}) {
  const sent = [];
  const fetch = async (url, init) => {
    const request = new Request(url, init);
    sent.push({ url: request.url, headers: Object.fromEntries(request.headers), body: await request.text() });
    return answer(sent.at(-1)) ?? toolCall();
  };
  const api = await provider.connect({ env, baseUrl: LOOPBACK, headers, fetch });
  const request = { prompt: promptFor("claude-opus-5-6", { provider }), messages: "Hi", maxTokens: 100 };
  const ask = () =>
    api
      .stream(request, { signal: new AbortController().signal, headers: {} })
      .result.catch(provider.classifyError);
  return { sent, ask };
}

function homeWith(files) {
  const home = mkdtempSync(path.join(tmpdir(), "pitwall-home-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(home, name)), { recursive: true });
    writeFileSync(path.join(home, name), typeof text === "string" ? text : JSON.stringify(text));
  }
  return home;
}

describe("Anthropic", () => {
  test("a gateway gets its token and headers, and neither the Console key nor the engine's headers", async () => {
    const env = {
      ...KEY,
      ANTHROPIC_AUTH_TOKEN: "token",
      ANTHROPIC_WORKSPACE_ID: "wrkspc_1",
      ANTHROPIC_CUSTOM_HEADERS: "X-Team: a:b\r\n\nx-both: variable",
    };
    const { sent, ask } = await connect(ANTHROPIC, env, { headers: { "X-Both": "config", "x-config": "c" } });
    await ask();
    expect(sent[0].headers).toMatchObject({
      authorization: "Bearer token",
      "anthropic-workspace-id": "wrkspc_1",
      "x-team": "a:b",
      "x-both": "variable",
      "x-config": "c",
    });
    expect(JSON.stringify(sent)).not.toMatch(/console-key|x-engine/);
  });

  test("a malformed header or key is named, and not quoted", async () => {
    await expect(connect(ANTHROPIC, { ...KEY, ANTHROPIC_CUSTOM_HEADERS: "a: b\nhunter2" })).rejects.toThrow(
      /^Line 2 of ANTHROPIC_CUSTOM_HEADERS(?!.*hunter2)/,
    );
    const error = await (await connect(ANTHROPIC, { ANTHROPIC_API_KEY: "hunter2\nhunter3" })).ask();
    expect(error).toMatchObject({
      action: "stop",
      cause: "key",
      reason: expect.not.stringContaining("hunter"),
    });
  });

  test("only a new prompt that is not plain asks for eager input", () => {
    const toolsOf = (prompt) => encodeRequest({ prompt, messages: "Hi", maxTokens: 1 }).tools;
    const prompt = promptFor("claude-opus-5-6");
    expect(toolsOf(prompt)).toEqual([{ ...TOOL, eager_input_streaming: true }, prompt.tools[1]]);
    expect(toolsOf({ ...prompt, providerOptions: undefined })).toEqual(prompt.tools);
    expect(toolsOf(promptFor("local", { plain: true }))).toEqual([TOOL]);
  });

  test("a gateway that refuses eager input is asked again without it, and keeps its cache", async () => {
    const error = {
      type: "invalid_request_error",
      message: "tools.0.custom.eager_input_streaming: Extra inputs",
    };
    const answer = ({ body }) =>
      body.includes("eager") ? Response.json({ error }, { status: 400 }) : undefined;
    const { sent, ask } = await connect(ANTHROPIC, KEY, { answer });
    expect(await ask()).toMatchObject({ action: "retry" });
    expect(await ask()).toMatchObject({ stopReason: "tool_use" });
    expect(sent[1].body).toContain("cache_control");
  });

  test.each(['{"command": "rm -rf /tmp/a", "b": "cut', '{"a": "x" "b": 1}', '{"a": "\\q"}', '{"a": 1}}'])(
    "the input %s is a broken call",
    async (json) => {
      const { ask } = await connect(ANTHROPIC, KEY, { answer: () => toolCall(json) });
      expect(await ask()).toEqual({ content: [], stopReason: "invalid_tool_call" });
    },
  );

  test("input that the output limit cut off says so, and no input is a whole call", async () => {
    const stopOf = async (...call) =>
      (await (await connect(ANTHROPIC, KEY, { answer: () => toolCall(...call) })).ask()).stopReason;
    expect(await stopOf('{"a": "cut', "max_tokens")).toBe("max_tokens");
    expect(await stopOf("")).toBe("tool_use");
  });

  test.each([
    ["claude-opus-5-6", "adaptive", "xhigh", 128_000],
    ["claude-opus-4-6", "adaptive", "high", 128_000],
    ["claude-opus-4-5@20251101", "enabled", "high", 64_000],
    ["us.anthropic.claude-haiku-4-5-20251001-v1:0", "enabled", undefined, 64_000],
    ["claude-3-5-haiku-latest", "disabled", undefined, 8192],
  ])("%s gets what it takes, in its own session and for a summary", (model, thinking, effort, limit) => {
    const summary = { prompt: promptFor("claude-fable-5-2"), answeredBy: { model, effort: null } };
    for (const request of [{ prompt: promptFor(model) }, summary]) {
      const params = encodeRequest({ ...request, messages: "Hi", maxTokens: 128_000 });
      expect([params.thinking.type, params.output_config?.effort, params.max_tokens]).toEqual([
        thinking,
        effort,
        limit,
      ]);
      expect(params.system[0].cache_control).toBeDefined();
    }
  });

  test("a short reply leaves room for a budget of thinking", () => {
    const params = encodeRequest({ prompt: promptFor("claude-haiku-4-5"), messages: "Hi", maxTokens: 500 });
    expect(params.max_tokens - params.thinking.budget_tokens).toBe(500);
  });
});

describe("Bedrock", () => {
  const KEYS = { AWS_ACCESS_KEY_ID: "AKID", AWS_SECRET_ACCESS_KEY: "secret" };
  const OFFLINE = { AWS_ENDPOINT_URL: LOOPBACK, AWS_EC2_METADATA_DISABLED: "true" };

  test("signs with the client's keys or sends its bearer token, and leaves out web search", async () => {
    const signed = await connect(BEDROCK, {
      ...KEY,
      ...KEYS,
      AWS_SESSION_TOKEN: "session",
      AWS_REGION: "eu-west-1",
    });
    expect(await signed.ask()).toMatchObject({ stopReason: "tool_use" });
    expect(signed.sent[0]).toMatchObject({
      url: `${LOOPBACK}/model/claude-opus-5-6/invoke-with-response-stream`,
      headers: {
        authorization: expect.stringMatching(/AKID\/\d+\/eu-west-1\/bedrock/),
        "x-amz-security-token": "session",
      },
    });
    expect(JSON.stringify(signed.sent)).not.toMatch(/web_search|console-key|x-engine/);
    const bearer = await connect(BEDROCK, {
      ...KEYS,
      AWS_BEARER_TOKEN_BEDROCK: "mine",
      AWS_REGION: "us-east-1",
    });
    await bearer.ask();
    expect(bearer.sent[0].headers.authorization).toBe("Bearer mine");
  });

  test("a profile's process runs with the client's variables, and its role is assumed once, through the fetch", async () => {
    const HOME = homeWith({
      ".aws/config": `[profile my.role]\nregion = eu-north-1\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = base\n[profile base]\ncredential_process = /bin/sh -c 'echo "$PRINTED"'`,
    });
    const PRINTED = JSON.stringify({ Version: 1, AccessKeyId: "BASE", SecretAccessKey: "s" });
    const role = `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`;
    const answer = ({ body }) => (body.includes("AssumeRole") ? new Response(role) : undefined);
    const { sent, ask } = await connect(
      BEDROCK,
      { ...OFFLINE, HOME, PRINTED, AWS_PROFILE: "my.role" },
      { answer },
    );
    expect(await ask()).toMatchObject({ stopReason: "tool_use" });
    await ask();
    expect(
      sent.map(({ headers }) => /=(\w+)\/\d+\/([\w-]+\/\w+)/.exec(headers.authorization).slice(1).join(" ")),
    ).toEqual(["BASE eu-north-1/sts", "ROLE eu-north-1/bedrock", "ROLE eu-north-1/bedrock"]);
  });

  test("missing credentials or a missing region get one message, and a mended profile is read again", async () => {
    const HOME = homeWith({ ".aws/other": "" });
    await expect(connect(BEDROCK, { ...OFFLINE, HOME })).rejects.toThrow(/No AWS credentials/);
    await expect(connect(BEDROCK, { ...KEYS, HOME })).rejects.toThrow(/needs a region: set AWS_REGION/);
    const { ask } = await connect(BEDROCK, { ...OFFLINE, HOME, AWS_PROFILE: "p", AWS_REGION: "us-east-1" });
    expect(await ask()).toMatchObject({
      action: "stop",
      cause: "key",
      reason: expect.stringContaining("AWS_PROFILE"),
    });
    writeFileSync(
      path.join(HOME, ".aws/credentials"),
      "[p]\naws_access_key_id = A\naws_secret_access_key = s\n",
    );
    expect(await ask()).toMatchObject({ stopReason: "tool_use" });
  });

  test("its own form of error is read", async () => {
    const answer = () =>
      Response.json({ message: "The provided model identifier is invalid." }, { status: 400 });
    const { ask } = await connect(BEDROCK, { ...KEYS, AWS_REGION: "us-east-1" }, { answer });
    expect(await ask()).toMatchObject({
      cause: "model",
      reason: expect.stringContaining("(400: The provided"),
    });
  });
});

describe("Vertex", () => {
  const PLACE = { CLOUD_ML_REGION: "us-east5", ANTHROPIC_VERTEX_PROJECT_ID: "proj" };
  const ADC = ".config/gcloud/application_default_credentials.json";
  const USER = { type: "authorized_user", client_id: "i", client_secret: "s", refresh_token: "r" };
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const token = {
    access_token: "granted",
    expires_in: 3600,
    accessToken: "granted",
    expireTime: "2999-01-01T00:00:00Z",
  };
  const answer = ({ url }) => (url.includes("Predict") ? undefined : Response.json(token));

  test.each([
    [USER, 1],
    [
      {
        type: "service_account",
        client_email: "a@b",
        private_key: privateKey.export({ type: "pkcs8", format: "pem" }),
      },
      1,
    ],
    [
      {
        type: "impersonated_service_account",
        source_credentials: USER,
        service_account_impersonation_url: `${LOOPBACK}/a@b:generateAccessToken`,
      },
      2,
    ],
  ])("credentials of the type $type get their token once, through the fetch", async (file, requests) => {
    const { sent, ask } = await connect(VERTEX, { ...PLACE, HOME: homeWith({ [ADC]: file }) }, { answer });
    expect(await ask()).toMatchObject({ stopReason: "tool_use" });
    await ask();
    expect(sent).toHaveLength(requests + 2);
    expect(sent.at(-1)).toMatchObject({
      url: `${LOOPBACK}/projects/proj/locations/us-east5/publishers/anthropic/models/claude-opus-5-6:streamRawPredict`,
      headers: { authorization: "Bearer granted" },
    });
  });

  test("a machine's account is used when its address is given", async () => {
    const { sent, ask } = await connect(VERTEX, { ...PLACE, GCE_METADATA_HOST: "127.0.0.1:9" }, { answer });
    await ask();
    expect(sent.map(({ headers }) => headers["metadata-flavor"] ?? headers.authorization)).toEqual([
      "Google",
      "Bearer granted",
    ]);
  });

  test("what is missing or unreadable gets one message", async () => {
    const HOME = homeWith({ "key.json": '{"private_key": hunter2' });
    const TOKEN = { ANTHROPIC_VERTEX_ACCESS_TOKEN: "t" };
    await expect(connect(VERTEX, { ...PLACE, HOME })).rejects.toThrow(/No Google credentials/);
    await expect(
      connect(VERTEX, { ...PLACE, GOOGLE_APPLICATION_CREDENTIALS: `${HOME}/key.json` }),
    ).rejects.toThrow(/key.json cannot be read \(it is not a credentials file\)/);
    await expect(connect(VERTEX, TOKEN)).rejects.toThrow(/CLOUD_ML_REGION/);
    await expect(connect(VERTEX, { ...TOKEN, CLOUD_ML_REGION: "global" })).rejects.toThrow(/PROJECT_ID/);
  });

  test("a refused sign-in, a certificate and an outage of the token service are told apart", async () => {
    const env = { ...PLACE, HOME: homeWith({ [ADC]: USER }) };
    const causeOf = async (answer) => (await (await connect(VERTEX, env, { answer })).ask()).cause;
    expect(
      await Promise.all([
        causeOf(() => Response.json({ error: "invalid_grant" }, { status: 400 })),
        causeOf(() => Promise.reject(new CertificateError("Not trusted."))),
        causeOf(() => Response.json({}, { status: 503 })),
      ]),
    ).toEqual(["key", "certificate", "outage"]);
  });
});
