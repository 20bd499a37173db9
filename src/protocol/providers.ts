// The model providers, and the variables that each reads. It loads no SDK, so every client can use it.

export const PROVIDER_NAMES = [
  "anthropic",
  "openai",
  "openai-compatible",
  "openrouter",
  "google",
  "bedrock",
  "vertex",
] as const;

export type ProviderName = (typeof PROVIDER_NAMES)[number];

export const DEFAULT_PROVIDER = "anthropic";

/** Those that speak the Messages API. */
export const CLAUDE_PROVIDERS: ProviderName[] = ["anthropic", "bedrock", "vertex"];

export interface ProviderInfo {
  title: string;
  /** Any one of these holds its key. `model.keyCommand` fills the first. */
  keys: string[];
  /** The variable that holds its address. */
  address: string;
  /** Its other variables that hold a secret. */
  secrets: string[];
  /** Its other variables, such as a region. */
  variables: string[];
  /** It may do without a key: a local server, or a cloud whose library finds credentials by itself. */
  keyless: boolean;
  /** Null where the server decides which models there are. */
  defaultModel: string | null;
}

export const PROVIDERS: Record<ProviderName, ProviderInfo> = {
  anthropic: {
    title: "Anthropic",
    keys: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    address: "ANTHROPIC_BASE_URL",
    secrets: ["ANTHROPIC_CUSTOM_HEADERS"],
    variables: ["ANTHROPIC_WORKSPACE_ID"],
    keyless: false,
    defaultModel: "claude-opus-5-6",
  },
  openai: {
    title: "OpenAI",
    keys: ["OPENAI_API_KEY"],
    address: "OPENAI_BASE_URL",
    secrets: [],
    variables: ["OPENAI_ORG_ID", "OPENAI_PROJECT_ID"],
    keyless: false,
    defaultModel: "gpt-6.1-sol",
  },
  "openai-compatible": {
    title: "A Chat Completions server",
    keys: ["OPENAI_COMPATIBLE_API_KEY"],
    address: "OPENAI_COMPATIBLE_BASE_URL",
    secrets: [],
    variables: [],
    keyless: true,
    defaultModel: null,
  },
  openrouter: {
    title: "OpenRouter",
    keys: ["OPENROUTER_API_KEY"],
    address: "OPENROUTER_BASE_URL",
    secrets: [],
    variables: [],
    keyless: false,
    defaultModel: "anthropic/claude-opus-5.6",
  },
  google: {
    title: "Google Gemini",
    keys: ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
    address: "GOOGLE_GEMINI_BASE_URL",
    secrets: [],
    variables: [],
    keyless: false,
    defaultModel: "gemini-3.1-pro-preview",
  },
  bedrock: {
    title: "Amazon Bedrock",
    keys: ["AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY"],
    address: "ANTHROPIC_BEDROCK_BASE_URL",
    secrets: ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"],
    variables: [
      "AWS_REGION",
      "AWS_DEFAULT_REGION",
      "AWS_PROFILE",
      "AWS_CONFIG_FILE",
      "AWS_SHARED_CREDENTIALS_FILE",
      "AWS_ROLE_ARN",
      "AWS_ROLE_SESSION_NAME",
      "AWS_WEB_IDENTITY_TOKEN_FILE",
      "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
      "AWS_CONTAINER_CREDENTIALS_FULL_URI",
      "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
      "AWS_EC2_METADATA_DISABLED",
    ],
    keyless: true,
    defaultModel: "global.anthropic.claude-opus-5-6",
  },
  vertex: {
    title: "Google Vertex AI",
    keys: ["ANTHROPIC_VERTEX_ACCESS_TOKEN"],
    address: "ANTHROPIC_VERTEX_BASE_URL",
    secrets: [],
    variables: [
      "GOOGLE_APPLICATION_CREDENTIALS",
      "ANTHROPIC_VERTEX_PROJECT_ID",
      "GOOGLE_CLOUD_PROJECT",
      "CLOUD_ML_REGION",
      "GOOGLE_CLOUD_LOCATION",
      "CLOUDSDK_CONFIG",
      "GCE_METADATA_HOST",
    ],
    keyless: true,
    defaultModel: "claude-opus-5-6",
  },
};

/** Besides a key, these show that the person has set a provider up. */
const SET_UP_BY: Partial<Record<ProviderName, string[]>> = {
  "openai-compatible": ["OPENAI_COMPATIBLE_BASE_URL", "OPENAI_BASE_URL"],
  bedrock: ["AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
  vertex: ["GOOGLE_APPLICATION_CREDENTIALS", "ANTHROPIC_VERTEX_PROJECT_ID"],
};

export function isProviderName(name: string): name is ProviderName {
  return Object.hasOwn(PROVIDERS, name);
}

/** Those to offer. The person chooses among them: a key that happens to be set never does. */
export function providersWithKeys(env: Record<string, string | undefined>): ProviderName[] {
  return PROVIDER_NAMES.filter((provider) =>
    [...PROVIDERS[provider].keys, ...(SET_UP_BY[provider] ?? [])].some((name) => env[name]?.trim()),
  );
}

export function secretVariablesOf(provider: ProviderName): string[] {
  return [...PROVIDERS[provider].keys, ...PROVIDERS[provider].secrets];
}

export function variablesOf(provider: ProviderName): string[] {
  return [...secretVariablesOf(provider), PROVIDERS[provider].address, ...PROVIDERS[provider].variables];
}

export function isProviderVariable(name: string): boolean {
  return PROVIDER_NAMES.some((provider) => variablesOf(provider).includes(name));
}
