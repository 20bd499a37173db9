// Claude on Amazon Bedrock: InvokeModel, signed or with a bearer token, answered in AWS's binary event stream.
import { createHash, createHmac } from "node:crypto";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { type ApiError, notImplemented, Refusal } from "../errors.ts";
import { bearerToken, DEFAULT_KEY, type Exchange, type Front, type HostOptions } from "../host.ts";
import { parseRequest } from "../request.ts";
import type { StreamEvent } from "../responder.ts";
import { messagesEncoding } from "../response.ts";
import { MessagesService } from "../service.ts";
import { absent, createMessage } from "./cloud.ts";

const REGION = "us-east-1";
const ACCESS_KEY_ID = "AKIASTANDIN0EXAMPLE0";

const ROUTE = /^POST \/model\/([^/]+)\/(invoke|invoke-with-response-stream)$/;
const MODEL_ID = /^(?:(?:global|us|eu|apac|au|jp)\.)?anthropic\.(.+?)(?:-v\d+(?::\d+)?)?$/;
const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=([^/]+)\/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)$/;
const STRING_HEADER = 7;

const EXCEPTIONS: Record<number, string> = {
  403: "AccessDeniedException",
  404: "ResourceNotFoundException",
  429: "ThrottlingException",
  500: "InternalServerException",
  503: "ServiceUnavailableException",
  504: "ModelTimeoutException",
};

const bedrockLimits = z.looseObject({
  stream: absent,
  cache_control: absent,
  tools: z
    .array(
      z.looseObject({
        type: z
          .string()
          .regex(/^(?!web_search)/, "is not supported on Bedrock")
          .nullish(),
      }),
    )
    .optional(),
});

export function bedrockFront(options: HostOptions): Front {
  const service = new MessagesService(options);
  return {
    model: "global.anthropic.claude-opus-5-6",
    variables: (url, key) => ({
      AWS_ACCESS_KEY_ID: ACCESS_KEY_ID,
      AWS_SECRET_ACCESS_KEY: key,
      AWS_REGION: REGION,
      AWS_EC2_METADATA_DISABLED: "true",
      ANTHROPIC_BEDROCK_BASE_URL: url,
    }),

    authenticate(exchange) {
      const token = bearerToken(exchange.headers);
      if (!token) return checkSignature(exchange, options.apiKey ?? DEFAULT_KEY);
      if (token !== (options.apiKey ?? token))
        throw new Refusal("Authentication failed: Please make sure your API Key is valid.", 403);
    },

    async serve(exchange) {
      const [, id, action] = ROUTE.exec(exchange.route) ?? [];
      if (!id) throw new Refusal(notImplemented(exchange.route), 404);
      const name = decodeURIComponent(id);
      const model = options.extraModels?.includes(name) ? name : MODEL_ID.exec(name)?.[1];
      const unknown = new Refusal("The provided model identifier is invalid.");
      if (!model) throw unknown;
      parseRequest(bedrockLimits, exchange.body);
      const answer = await createMessage(service, exchange, { model, stream: action !== "invoke" }).catch(
        (error: unknown) => {
          throw error instanceof Refusal && error.status === 404 ? unknown : error;
        },
      );
      await exchange.responder.answer(answer, {
        ...messagesEncoding(answer, chunkFrame),
        contentType: "application/vnd.amazon.eventstream",
        failure: (error) => [{ data: exceptionFrame(error) }],
      });
    },

    errorResponse(error) {
      const { status, name } = exceptionOf(error);
      return { status, body: { message: error.message }, headers: { "x-amzn-errortype": name } };
    },
    responseHeaders: (_status, requestId) => ({ "x-amzn-requestid": requestId }),
  };
}

function exceptionOf(error: ApiError): { status: number; name: string } {
  if (error.isOutOfFunds) return { status: 400, name: "ServiceQuotaExceededException" };
  const status = error.status === 529 ? 503 : error.status === 401 ? 403 : error.status;
  return { status: status === 504 ? 408 : status, name: EXCEPTIONS[status] ?? "ValidationException" };
}

/** Signature Version 4, computed again from what arrived. */
function checkSignature({ headers, route, bytes }: Exchange, secret: string): void {
  const [, keyId, scope = "", signedHeaders = "", signature] =
    AUTHORIZATION.exec(headers.authorization ?? "") ?? [];
  if (!keyId) throw new Refusal("Missing Authentication Token", 403);
  if (keyId !== ACCESS_KEY_ID)
    throw new Refusal("The security token included in the request is invalid.", 403);
  if (!scope.endsWith("/bedrock/aws4_request"))
    throw new Refusal("Credential should be scoped to 'bedrock'.", 403);

  const sha256 = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");
  const hmac = (key: string | Buffer, data: string): Buffer =>
    createHmac("sha256", key).update(data).digest();
  const [method, path = ""] = route.split(" ");
  const canonical = [
    method,
    path.split("/").map(encodeURIComponent).join("/"),
    "",
    ...signedHeaders.split(";").map((name) => `${name}:${String(headers[name]).trim().replace(/\s+/g, " ")}`),
    "",
    signedHeaders,
    sha256(bytes),
  ];
  const key = scope.split("/").reduce<string | Buffer>(hmac, `AWS4${secret}`);
  const signed = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical.join("\n"))];
  if (hmac(key, signed.join("\n")).toString("hex") === signature) return;
  throw new Refusal(
    "The request signature we calculated does not match the signature you provided. Check your AWS Secret Access Key and signing method.",
    403,
  );
}

function chunkFrame(event: StreamEvent): Buffer {
  const bytes = Buffer.from(JSON.stringify(event)).toString("base64");
  // `p` is padding, which the service adds to hide the length.
  return eventFrame({ ":message-type": "event", ":event-type": "chunk" }, { bytes, p: "abcdefgh" });
}

function exceptionFrame(error: ApiError): Buffer {
  const type = exceptionOf(error).name.replace(/^./, (letter) => letter.toLowerCase());
  return eventFrame({ ":message-type": "exception", ":exception-type": type }, { message: error.message });
}

/** Two lengths and their CRC32, the headers, the payload, and the CRC32 of all that. */
function eventFrame(headers: Record<string, string>, payload: object): Buffer {
  const uint = (value: number, size: number): Buffer => {
    const bytes = Buffer.alloc(size);
    bytes.writeUIntBE(value, 0, size);
    return bytes;
  };
  const withChecksum = (...parts: Buffer[]): Buffer => {
    const bytes = Buffer.concat(parts);
    return Buffer.concat([bytes, uint(crc32(bytes), 4)]);
  };
  const head = Buffer.concat(
    Object.entries({ ...headers, ":content-type": "application/json" }).flatMap(([name, value]) => [
      ...[uint(name.length, 1), Buffer.from(name)],
      ...[uint(STRING_HEADER, 1), uint(value.length, 2), Buffer.from(value)],
    ]),
  );
  const body = Buffer.from(JSON.stringify(payload));
  return withChecksum(
    withChecksum(uint(16 + head.length + body.length, 4), uint(head.length, 4)),
    head,
    body,
  );
}
