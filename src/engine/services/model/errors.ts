// What to do about a failed request, whichever service it went to.
import { messageOf, UsageError } from "../../../protocol/failure.ts";
import { PROVIDERS, type ProviderName } from "../../../protocol/providers.ts";
import { headline } from "../../../protocol/text.ts";
import { CertificateError, ProxyError } from "../network/errors.ts";
import type { ModelError } from "./provider.ts";

/** A service's answer. An error inside a stream has no status. */
export interface ServiceFailure {
  provider: ProviderName;
  status?: number;
  /** Its code, type or both, such as `insufficient_quota` or `RESOURCE_EXHAUSTED`. */
  code?: string | null;
  message: string;
}

/** Credentials or settings that are missing or unusable, so that nothing was sent. The message has the way out. */
export class CredentialsError extends UsageError {}

const anyOf = (...patterns: RegExp[]): RegExp =>
  new RegExp(patterns.map(({ source }) => source).join("|"), "i");

// Statuses say little: Gemini refuses a key with 400, OpenAI an empty account with 429, and llama.cpp tools with 500.
const BAD_KEY = anyOf(
  /authentication_error|invalid_api_key|API_KEY_INVALID|UNAUTHENTICATED/,
  /API key (not valid|expired)|incorrect API key/,
  /UnrecognizedClient|ExpiredToken|InvalidSignatureException/,
);
const NO_CREDIT = anyOf(
  /spend_limit_reached|billing_error|credit balance is too low|reached your specified.* usage limits/,
  /insufficient_quota|billing_hard_limit|billing_not_active|insufficient (credits|balance)|key limit exceeded/,
  /usage_limit_(reached|exceeded)|usage_not_included/,
  /budget_exceeded|budget has been exceeded|ExceededBudget|ServiceQuotaExceeded/,
  /BILLING_DISABLED|requires billing|enable billing|credits are depleted|spending cap|INVALID_PAYMENT_INSTRUMENT/,
  // Gemini words these like a limit per minute, but waiting does not help.
  /limit: 0\b|RequestsPerDay|requests_per_model_per_day/,
);
const NO_MODEL = anyOf(
  /model_not_found|not a valid model|invalid model name|model identifier is invalid|model_access_denied/,
  /(not allowed to access|n[o']t have access to( the)?) model|on-demand throughput|not servable in region/,
);
const NO_TOOLS = anyOf(
  /(not|n't) support (tools|tool use|tool calling|function calling)|no endpoints found that support tool/,
  /\b(tools|tool use|tool calling|function calling)['"`]? (is|are) not (supported|enabled)/,
  /requires --jinja|--enable-auto-tool-choice/,
);
const NO_IMAGES = anyOf(
  /(not|n't) support (the )?(image|vision|multimodal)|no endpoints found that support image/,
  /image input (modality )?is not (supported|enabled)|missing data required for image input/,
  /not a multimodal model|at most 0 image|image_url is only supported by|unknown variant .image_url/,
  /messages\W([2-9]|\d\d+)\W+content must be a string/,
);
const TOO_LARGE = anyOf(
  /payload size exceeds|too much media|too many images/,
  /context[ _](window|size|length|limit)|ContextWindowExceeded|max_model_len|maximum (prompt|model) length/,
  /(prompt|input|request) (is )?too (long|large)|request_too_large|exceeds the maximum number of tokens/,
);
const BAD_TRANSCRIPT = anyOf(
  /signature|bound to a different conversation|(?<!-)image/,
  /encrypted[ _]content|without its required|item with id .* not found|reasoning_(content|details)/,
  /no tool (output|call) found|must be followed by tool messages|function (call|response) (turn|parts)/,
);
const OPTIONAL_FEATURES = anyOf(
  /thinking|adaptive|cache_control|output_config|effort|eager_input_streaming|\bsystem\b.*\bstring/,
  /reasoning|prompt_cache|stream_options|max_?(completion_|output_?)?tokens/,
);
const BUSY = /rate_?limit|RESOURCE_EXHAUSTED|throttl/i;
const REFUSED =
  /invalid_(request|argument|prompt)|permission|not_found|validation|AccessDenied|FAILED_PRECONDITION/i;

/** Each captures the size of the window. */
const WINDOWS = [
  /maximum (?:context|prompt|model) length (?:is|of) (\d+)/i,
  /context (?:size|length|window) (?:is only |is |of (?:only )?|\()(\d+)/i,
  /tokens > (\d+) maximum/,
  /context limit: \d+ \+ \d+ > (\d+)/,
  /number of tokens allowed \(?(\d+)/,
  /max_model_len\D{1,20}(\d+)/,
  /\bn_ctx\W{1,4}(\d+)/,
  /configured limit of (\d+) tokens/,
];

/** Services quote a key that they refuse, and AWS the headers of a request whose signature is wrong. */
const CREDENTIAL =
  /\b(?:sk-|AIza|ya29\.|ABSK|bedrock-api-key-|A[KS]IA|eyJ)[\w*.+/=-]{6,}|(?<=\bBearer |security-token: ?|\bkey ?= ?|key provided: |:\/\/(?=[^\s/]+@))[^\s,'"&@]{8,}/gi;

export function classifyFailure({ provider, status, code, message }: ServiceFailure): ModelError {
  const said = `${status ?? (code || "error")}: ${quote(message, 300)}`;
  const text = `${code ?? ""} ${message}`;
  const stop = (cause: ModelError["cause"], reason: string): ModelError => ({
    action: "stop",
    cause,
    reason,
  });

  if (status === 407)
    return stop("proxy", `The proxy wants a sign-in (${said}). Put the user and password in its address.`);
  if (status === 402 || NO_CREDIT.test(text))
    return stop("billing", `The account cannot spend more (${said}). Check its billing and limits.`);
  if (NO_TOOLS.test(text))
    return stop(
      "tools",
      `The model takes no tools (${said}). Choose one that does, or start its server with tool calls on.`,
    );
  if (NO_IMAGES.test(text)) return { action: "omit-images", reason: `The model takes no images (${said}).` };
  const isDown = status !== undefined && (status >= 500 || [408, 409, 424].includes(status));
  if (!isDown && /data[ _]retention|retention mode/i.test(text))
    return stop(
      "retention",
      `This model serves only organisations that keep 30-day data retention (${said}). Turn that on, or choose another model, as with --model ${sonnetOn(provider)}.`,
    );
  if (!isDown && /anthropic-workspace-id/.test(text))
    return stop("key", `The API key needs a workspace (${said}). Set ANTHROPIC_WORKSPACE_ID to its id.`);
  if (NO_MODEL.test(text)) return stop("model", modelNotFound(provider, said));
  // OpenRouter's moderation answers 403.
  if (status === 401 || (status === 403 && !/flagged/.test(text)) || BAD_KEY.test(text))
    return stop("key", keyRefused(provider, said));

  const isLimited = status === 429 || BUSY.test(code ?? "");
  // A request that alone is over the limit for a minute never passes.
  if (status === 413 || (isLimited ? /^request too large/i.test(message) : TOO_LARGE.test(text))) {
    const window = WINDOWS.map((pattern) => pattern.exec(message)?.[1]).find(Boolean);
    return {
      action: "overflow",
      reason: `The request is too large for the model (${said}).`,
      ...(window && { contextTokens: Number(window) }),
    };
  }

  const isRefusal = status === undefined ? REFUSED.test(code ?? "") : !isDown;
  // A wait that the service names is kept by the rate limiter, for every agent on the key.
  if (isLimited || !isRefusal)
    return {
      action: "retry",
      cause: isLimited ? "rate-limit" : "outage",
      reason: `The model service is busy or down (${said}).`,
    };
  if (BAD_TRANSCRIPT.test(text))
    return { action: "restart", reason: `The model service refused the transcript (${said}).` };
  if (status === 404 || /not_found/i.test(code ?? "")) return stop("model", modelNotFound(provider, said));
  const reason = `The model service refused the request (${said}).`;
  return { action: OPTIONAL_FEATURES.test(message) ? "simplify" : "stop", reason };
}

/** For a request that got no answer, or whose answer broke off. Libraries wrap the error that matters in their own. */
export function classifyTransportError(error: unknown): ModelError {
  const chain = causesOf(error);
  for (const link of chain) {
    const reason = messageOf(link);
    if (link instanceof CertificateError) return { action: "stop", cause: "certificate", reason };
    if (link instanceof ProxyError) return { action: "stop", cause: "proxy", reason };
    if (link instanceof CredentialsError) return { action: "stop", cause: "key", reason };
    // The error quotes the value.
    if (/invalid header|in header content|header contains a line break|ByteString/i.test(reason))
      return {
        action: "stop",
        cause: "key",
        reason:
          "The key or a header has a character that HTTP does not allow, such as a line break. Set it again.",
      };
  }
  const root = chain.findLast((link) => link instanceof Error && link.message) ?? error;
  return {
    action: "retry",
    cause: "outage",
    reason: `The model service cannot be reached or broke off (${quote(messageOf(root), 200)}).`,
  };
}

/** The error, then what caused it, and so on. */
export function causesOf(error: unknown): unknown[] {
  const chain = [error];
  for (
    let link = error;
    link instanceof Error && link.cause && !chain.includes(link.cause);
    link = link.cause
  )
    chain.push(link.cause);
  return chain;
}

/** Another's words, on one line and without credentials. */
export function quote(message: string, limit: number): string {
  return headline(withoutCredentials(message).replace(/\s+/g, " "), limit);
}

/** Hides what looks like a key, whole or in part. */
export function withoutCredentials(text: string): string {
  return text.replace(CREDENTIAL, "[hidden]");
}

function keyRefused(provider: ProviderName, said: string): string {
  if (provider === "bedrock")
    return `Bedrock refused the credentials (${said}). Renew AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK, and check that they may invoke the model.`;
  if (provider === "vertex")
    return `Vertex AI refused the credentials (${said}). Check GOOGLE_APPLICATION_CREDENTIALS or run \`gcloud auth application-default login\`, and check ANTHROPIC_VERTEX_PROJECT_ID.`;
  return `The model service refused the API key (${said}). Set a valid ${PROVIDERS[provider].keys[0]}.`;
}

function modelNotFound(provider: ProviderName, said: string): string {
  const where =
    provider === "bedrock"
      ? "that the account may use it in AWS_REGION"
      : provider === "vertex"
        ? "that the project may use it in CLOUD_ML_REGION"
        : PROVIDERS[provider].address;
  return `The model was not found (${said}). Check model.name in the config, and ${where}.`;
}

function sonnetOn(provider: ProviderName): string {
  if (provider === "bedrock") return "global.anthropic.claude-sonnet-5-6";
  return provider === "openrouter" ? "anthropic/claude-sonnet-5.6" : "claude-sonnet-5-6";
}
