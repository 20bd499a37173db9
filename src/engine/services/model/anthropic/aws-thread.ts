// Runs AWS's credential chain once: profiles, SSO, roles, `credential_process` and containers. See aws.ts.
import { once } from "node:events";
import { Readable } from "node:stream";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { fromNodeProviderChain } from "@aws-sdk/credential-providers";
import { messageOf } from "../../../../protocol/failure.ts";

export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export type FromThread =
  | { url: string; init: { method: string; headers: Record<string, string>; body?: string } }
  | { credentials: AwsCredentials }
  | { problem: string };

export interface ToThread {
  statusCode: number;
  headers: Record<string, string>;
  body: Uint8Array;
}

interface AwsRequest {
  method: string;
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
  query?: Record<string, string>;
  headers: Record<string, string>;
  body?: string;
}

const engine = parentPort as MessagePort;
const tell = (message: FromThread): void => engine.postMessage(message);

async function handle(
  request: AwsRequest,
): Promise<{ response: Omit<ToThread, "body"> & { body: Readable } }> {
  const { method, protocol, hostname, port, path, query, headers, body } = request;
  const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ""}${path}`);
  url.search = new URLSearchParams(query).toString();
  tell({ url: url.href, init: { method, headers, body } });
  const [response] = (await once(engine, "message")) as [ToThread];
  return { response: { ...response, body: Readable.from([Buffer.from(response.body)]) } };
}

async function findCredentials(): Promise<void> {
  const clientConfig = { requestHandler: { handle }, maxAttempts: 1 };
  const region = workerData as string;
  const { accessKeyId, secretAccessKey, sessionToken, expiration } = await fromNodeProviderChain({
    clientConfig,
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- as the SDK's own clients pass on their region
    parentClientConfig: { ...clientConfig, region },
  })();
  tell({ credentials: { accessKeyId, secretAccessKey, sessionToken, expiration } });
}

findCredentials().catch((error: unknown) => tell({ problem: messageOf(error).replace(/\.$/, "") }));
