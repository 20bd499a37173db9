// AWS credentials, as the task's client has them.
import { on } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { Worker } from "node:worker_threads";
import type { ClientOptions } from "@anthropic-ai/bedrock-sdk";
import ini from "ini";
import { z } from "zod";
import { assetPath } from "../../../../assets.ts";
import { CredentialsError, quote } from "../errors.ts";
import type { Service } from "../provider.ts";
import type { AwsCredentials, FromThread, ToThread } from "./aws-thread.ts";

/** Long enough for a `credential_process` to unlock a keychain. */
const LOOKUP_TIMEOUT_MS = 60_000;
/** Credentials are looked up again this long before they expire. Those that never do are kept this long. */
const MARGIN_MS = 5 * 60_000;

const OTHER_SOURCES = [
  "AWS_PROFILE",
  "AWS_WEB_IDENTITY_TOKEN_FILE",
  "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
  "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

const NO_CREDENTIALS =
  "No AWS credentials for Bedrock: set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false.";

type Env = Service["env"];

/** Throws when the client has no source of credentials at all. The result takes the region to sign in at. */
export function awsAuth(
  service: Service,
): (region: string) => Pick<ClientOptions, "apiKey" | "providerChainResolver"> {
  const { env } = service;
  const apiKey = env.AWS_BEARER_TOKEN_BEDROCK?.trim();
  if (apiKey) return () => ({ apiKey });
  const [accessKeyId, secretAccessKey] = [env.AWS_ACCESS_KEY_ID?.trim(), env.AWS_SECRET_ACCESS_KEY?.trim()];
  const sessionToken = env.AWS_SESSION_TOKEN?.trim() || undefined;
  const keys = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : null;
  const hasSource =
    OTHER_SOURCES.some((name) => env[name]) ||
    env.AWS_EC2_METADATA_DISABLED === "false" ||
    Object.values(awsFiles(env)).some((file) => file && existsSync(file));
  if (!keys && !hasSource) throw new CredentialsError(NO_CREDENTIALS);
  return (region) => {
    const provider = keys
      ? (): Promise<AwsCredentials> => Promise.resolve(keys)
      : cached(() => lookUp(service, region));
    return { apiKey: null, providerChainResolver: () => Promise.resolve(provider) };
  };
}

/** The region of the client's profile. */
export function awsRegion(env: Env): string | undefined {
  const { config } = awsFiles(env);
  if (!config || !existsSync(config)) return undefined;
  // `ini` would nest a section at each dot of its name.
  const sections = ini.parse(
    readFileSync(config, "utf8").replace(/^\[.*\]/gm, (name) => name.replaceAll(".", "\\.")),
  );
  const profile = env.AWS_PROFILE || "default";
  return z.object({ region: z.string() }).safeParse(sections[`profile ${profile}`] ?? sections[profile]).data
    ?.region;
}

export function awsFiles(env: Env): Record<"config" | "credentials", string | undefined> {
  const inHome = (name: string): string | undefined => env.HOME && path.join(env.HOME, ".aws", name);
  return {
    config: env.AWS_CONFIG_FILE || inHome("config"),
    credentials: env.AWS_SHARED_CREDENTIALS_FILE || inHome("credentials"),
  };
}

/** A failure is not kept, so that a task goes on after `aws sso login`. */
function cached(find: () => Promise<AwsCredentials>): () => Promise<AwsCredentials> {
  let last: Promise<AwsCredentials> | undefined;
  let until = 0;
  return () => {
    if (last && Date.now() < until) return last;
    until = Infinity;
    last = find();
    last.then(
      ({ expiration }) => (until = expiration ? expiration.getTime() - MARGIN_MS : Date.now() + MARGIN_MS),
      () => (until = 0),
    );
    return last;
  };
}

/** AWS's chain reads `process.env` throughout, so it runs in a thread that has the client's. Its requests go out from here. */
async function lookUp({ env, fetch }: Service, region: string): Promise<AwsCredentials> {
  const thread = new Worker(assetPath("dist", "aws-thread.js"), {
    // A machine's own role is used only when asked for, and never in the place of a profile that failed.
    env: { HOME: "/nonexistent", ...env, AWS_EC2_METADATA_DISABLED: env.AWS_EC2_METADATA_DISABLED || "true" },
    execArgv: ["--no-warnings"],
    workerData: region,
  });
  const signal = AbortSignal.timeout(LOOKUP_TIMEOUT_MS);
  const failed = (cause: string): CredentialsError =>
    new CredentialsError(
      `The AWS credentials for Bedrock cannot be loaded (${cause}). Check AWS_PROFILE, or sign in again, as with \`aws sso login\`.`,
    );
  try {
    for await (const [message] of on(thread, "message", { signal }) as AsyncIterable<[FromThread]>) {
      if ("credentials" in message) return message.credentials;
      if ("problem" in message) throw failed(quote(message.problem, 300));
      const response = await fetch(message.url, { ...message.init, signal });
      const { status: statusCode, headers } = response;
      if (statusCode >= 500) throw new Error(`${new URL(message.url).host} answered ${statusCode}`);
      const body = new Uint8Array(await response.arrayBuffer());
      thread.postMessage({ statusCode, headers: Object.fromEntries(headers), body } satisfies ToThread);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    void thread.terminate();
  }
  throw failed("it took over a minute");
}
