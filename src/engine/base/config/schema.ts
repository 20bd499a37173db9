import { z } from "zod";
import {
  AfterEditHook,
  ApprovalMode,
  Budget,
  BudgetChange,
  Effort,
  HostPattern,
  Preferences,
  Price,
  Provider,
} from "../../../protocol/values.ts";
import { KubernetesConfig } from "../../../sandbox/backends/kubernetes/settings.ts";
import { BACKEND_CHOICES } from "../../../sandbox/registry.ts";

/** What the tools, the system prompt and a short goal take. */
export const MIN_CONTEXT_TOKENS = 4000;
/** Static, trained on code, and under the MIT licence. */
export const DEFAULT_EMBEDDINGS = "minishlab/potion-code-16M-v2";

const PORT_HINT = 'Expected a port such as 5432, or "15432:5432"';
const MCP_SERVER_HINT =
  'Expected {"command", "args", "env"} or {"type": "http", "url", "headers"}, with strings for values';

const command = z.string().regex(/\S/, "Expected a command");
const size = z
  .string()
  .regex(/^(?!0+\D*$)\d+(\.\d+)? ?[mg](i?b)?$/i, 'Expected a size such as "512m" or "4g"');
const rules = z.array(z.string().regex(/\S/, "Expected a command pattern"));
const paths = z.array(z.string().min(1));
const httpUrl = z.url({ protocol: /^https?$/ }).nullable();
const webhook = z.url({ protocol: /^https?$/, error: "Expected an http:// or https:// address" }).nullable();
const afterEdit = z.array(AfterEditHook).max(50);

const RoleConfig = section({
  provider: Provider.nullable().describe("Whose API the model is behind. By default, anthropic."),
  name: z.string().min(1).describe("The model that agents use. By default, the provider's own."),
  effort: Effort.nullable().describe("How hard the model thinks. By default, as the service chooses."),
  baseUrl: httpUrl.describe(
    "A gateway or server that speaks the provider's API. Its variable, such as ANTHROPIC_BASE_URL, outranks it.",
  ),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "Expected a header's name"), z.string())
    .describe("Sent with each request to the provider. ${NAME} in a value is one of your variables."),
  workspace: z
    .string()
    .regex(/^[\w-]+$/, "Expected a workspace's id")
    .nullable()
    .describe("The id of the Anthropic workspace, for a key that needs one."),
  keyCommand: command.nullable().describe("Prints the API key, when no variable holds it."),
  plain: z.boolean().describe("Send no thinking, effort or cache breakpoints."),
});
export type RoleConfig = z.infer<typeof RoleConfig>;

const ModelConfig = section({
  ...RoleConfig.shape,
  roles: section({ coder: RoleConfig, initializer: RoleConfig, summary: RoleConfig }).describe(
    "Another model for one role. Each takes the keys of model, from provider to plain.",
  ),
  fallback: RoleConfig.nullable().describe(
    "A model that takes over while the service is down. It is written like a role.",
  ),
  webSearch: z.boolean().describe("Let the model service search the web, at a cent a search."),
  idleSeconds: z
    .number()
    .positive()
    .max(3600)
    .describe("A reply that is silent for this long is asked for again."),
  prices: z
    .record(z.string(), Price)
    .describe("By model: input, output, cacheRead and cacheWrite, in dollars per million tokens."),
});
export type ModelConfig = z.infer<typeof ModelConfig>;

export const PostgresUrl = z.string().regex(/^postgres(ql)?:\/\/\S*$/, "Expected a postgres:// address");

const LocalEntry = z.object({
  type: z.literal("stdio").optional(),
  command: command.describe("The program of a stdio server."),
  args: z.array(z.string()).optional().describe("Its arguments."),
  env: z
    .record(z.string().regex(/^[A-Za-z_]\w*$/), z.string())
    .optional()
    .describe("Its variables. An agent can read those of a server in its sandbox."),
});
export type LocalEntry = z.infer<typeof LocalEntry>;

const OAuthConfig = z.object({
  clientId: z
    .string()
    .min(1)
    .optional()
    .describe("A client that you have registered, where the server takes no registration."),
  clientSecret: z.string().optional().describe("That client's secret, best written as ${NAME}."),
  callbackPort: z
    .int()
    .min(1)
    .max(65535)
    .optional()
    .describe(
      "For that client's redirect address, http://localhost:PORT/callback. By default, any free port.",
    ),
  scopes: z
    .union([z.string(), z.array(z.string())])
    .optional()
    .describe("The scopes to ask for, in place of those that the server names."),
  privateHosts: z
    .array(HostPattern)
    .optional()
    .describe("Authorization servers that may have a private address, or no TLS."),
});

const RemoteEntry = z.object({
  type: z
    .enum(["http", "streamable-http", "sse"])
    .optional()
    .describe("The transport of a server with a url. By default http."),
  url: z.string().regex(/\S/, "Expected an address").describe("The address of an HTTP server."),
  headers: z
    .record(z.string(), z.string())
    .optional()
    .describe("Sent with each request. With an Authorization header, no OAuth is used."),
  oauth: OAuthConfig.optional(),
});
export type RemoteEntry = z.infer<typeof RemoteEntry>;
export type ServerEntry = LocalEntry | RemoteEntry;

/** Other programs' words for a transport, in lower case and without `-` and `_`. */
const SERVER_TYPES = new Map([
  ...["stdio", "local"].map((word) => [word, "stdio"] as const),
  ...["http", "streamablehttp", "httpstream", "streamable", "remote"].map((word) => [word, "http"] as const),
  ["sse", "sse"],
]);

/** An entry as other programs spell it, in pitwall's words. */
function respelt(entry: unknown, context: z.RefinementCtx): unknown {
  if (typeof entry !== "object" || entry === null) return entry;
  const { type, transport, transportType, url, serverUrl, httpUrl, oauth, ...rest } = entry as Record<
    string,
    unknown
  >;
  const word = type ?? transport ?? transportType;
  const known =
    typeof word === "string" ? SERVER_TYPES.get(word.toLowerCase().replace(/[-_]/g, "")) : undefined;
  if (word !== undefined && !known)
    context.addIssue(
      `${MCP_SERVER_HINT}. The type ${JSON.stringify(word)} is not stdio, http, streamable-http or sse`,
    );
  // Some write `"oauth": false` or `true`.
  const own = {
    type: known,
    url: url ?? serverUrl ?? httpUrl,
    oauth: typeof oauth === "boolean" ? undefined : oauth,
  };
  return { ...Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined)), ...rest };
}

/** An MCP server in `.mcp.json`. Other programs add keys of their own there, so unknown ones are dropped. */
export const SharedEntry = z.preprocess(respelt, z.union([LocalEntry, RemoteEntry], MCP_SERVER_HINT));

const OwnEntry = z.preprocess(
  respelt,
  z.union(
    [LocalEntry.strict(), RemoteEntry.extend({ oauth: OAuthConfig.strict().optional() }).strict()],
    MCP_SERVER_HINT,
  ),
);

export const McpConfig = section({
  servers: z.record(z.string(), OwnEntry).describe("MCP servers by name, as in .mcp.json."),
  onHost: z
    .array(z.string())
    .describe(
      "Stdio servers that run on this machine, outside the sandbox. Only your own config can set it.",
    ),
});
export type McpConfig = z.infer<typeof McpConfig>;

export const NotifyConfig = section({
  ntfy: webhook.describe("The address of an ntfy topic; with a token, https://:TOKEN@host/topic."),
  slack: webhook.describe("An incoming webhook of Slack, or of a service that takes its format."),
  webhook: webhook.describe("An address that is sent each notification as JSON."),
}).describe("Where to say that a task needs you or has ended. Read from your own config only.");
export type EndpointKind = keyof z.infer<typeof NotifyConfig>;

export const IndexConfig = section({
  embeddings: z
    .string()
    .min(1)
    .nullable()
    .describe(
      "The embedding model: a name on the hub or at the endpoint, or a folder. null turns vectors off.",
    ),
  endpoint: httpUrl.describe(
    "An OpenAI-style /embeddings address, which is sent your code. Its key is PITWALL_EMBEDDINGS_KEY.",
  ),
}).describe("The repository index. Read from your own config only.");

export const HostName = z.string().regex(/^[a-z0-9][\w.-]*$/i, "Expected a name that can be a host's");

const commandLine = z.union([z.string().min(1), z.array(z.string()).min(1)]);

export const ServiceConfig = z.strictObject({
  image: z.string().regex(/^\S+$/, "Expected an image's name").describe("A Docker image, used as it is."),
  platform: z
    .string()
    .regex(/^(linux\/)?(?!linux$)[\w-]+(\/v[\d.]+)?$/i, 'Expected a platform such as "linux/amd64"')
    .optional()
    .describe("The image's platform, such as linux/amd64, for one that is not made for this processor."),
  aliases: z.array(HostName).optional().describe("More host names for it."),
  dependsOn: z.array(HostName).optional().describe("Services that must be ready before it starts."),
  env: z.record(z.string().min(1), z.string()).optional().describe("The service's variables."),
  entrypoint: commandLine.optional().describe("In place of the image's entry point and command."),
  command: commandLine.optional().describe("In place of the image's command."),
  ports: z
    .array(
      z.union(
        [
          z.number().refine(isPort, PORT_HINT),
          z
            .string()
            .regex(/^\d+:\d+$/, PORT_HINT)
            .refine((pair) => pair.split(":").map(Number).every(isPort), PORT_HINT),
        ],
        PORT_HINT,
      ),
    )
    .optional()
    .describe('Ports on the sandbox\'s localhost: a number, or "published:target".'),
  healthcheck: z.string().min(1).optional().describe("A shell command that succeeds once it is ready."),
});
export type ServiceConfig = z.infer<typeof ServiceConfig>;

export const ServicesConfig = z.record(HostName, ServiceConfig).superRefine((services, context) => {
  for (const [name, { dependsOn = [] }] of Object.entries(services)) {
    for (const other of dependsOn.filter((each) => !Object.hasOwn(services, each)))
      context.addIssue({
        code: "custom",
        path: [name, "dependsOn"],
        message: `There is no service ${other}`,
      });
  }
});
export type ServicesConfig = z.infer<typeof ServicesConfig>;

/** One `agent.config.json`. Every key is optional; the descriptions go into the JSON Schema. */
export const ConfigFile = section({
  $schema: z.string(),
  model: ModelConfig,
  agents: section({
    max: z
      .int()
      .min(1)
      .describe("A task starts only while fewer agents than this are at work, in all projects together."),
    checkAttempts: z.int().min(1).describe("How many times the check may fail before the task does."),
    setUpAheadAfter: z
      .number()
      .min(0)
      .nullable()
      .describe(
        "Where the set-up takes this many seconds, the next task's workspace and copies for checks are set up ahead. A large install gets the copies however quick it is. null: never.",
      ),
    stuckDetection: z.boolean().describe("Nudge, replace and then ask about an agent that gets nowhere."),
  }),
  context: section({
    maxTokens: z
      .int()
      .min(MIN_CONTEXT_TOKENS)
      .describe("Before a request would be larger, the agent starts a new context window."),
  }),
  budget: section({
    task: BudgetChange.nullable().describe(
      "Limits for each task: by default $20, and 250,000 tokens to the dollar on a model without a price. In your own config, null lifts one or all.",
    ),
    day: Budget.describe("Limits for all tasks together, from midnight."),
  }),
  setup: command
    .nullable()
    .describe("Runs once in each new workspace, and before each check. null turns detection off."),
  check: command
    .nullable()
    .describe(
      "The default for --check: a command that passes when a task is done. null turns detection off.",
    ),
  afterEdit: afterEdit.describe(
    "Formatters and linters that run in the sandbox after an agent edits a file.",
  ),
  instructions: paths.describe(
    "Files of your own instructions, for every task. Read from your own config only.",
  ),
  commands: paths.describe("More folders of custom commands. Read from your own config only."),
  projects: z
    .record(
      z.string(),
      section({
        approvals: section({ allow: rules, ask: rules, deny: rules }),
        afterEdit,
        instructions: paths,
      }),
    )
    .describe(
      "By a repository's path, the approvals, afterEdit and instructions that you add for it alone. Read from your own config only.",
    ),
  services: ServicesConfig.describe(
    "Containers, such as a database, that each Docker or Kubernetes sandbox gets on localhost. This replaces all that are detected.",
  ),
  mcp: McpConfig,
  notify: NotifyConfig,
  index: IndexConfig,
  warehouse: section({
    url: PostgresUrl.nullable().describe(
      "The team's PostgreSQL. PITWALL_WAREHOUSE outranks it. The password may be in PGPASSWORD or ~/.pgpass.",
    ),
    retentionDays: z
      .number()
      .min(1)
      .nullable()
      .describe("Transcripts and runtime logs older than this are pruned. Lineage is kept."),
  }).describe("Where agents' history is shared, and how long it is kept. Read from your own config only."),
  approvals: section({
    mode: ApprovalMode.describe(
      "How much agents may do without asking. With no sandbox, the default is strict.",
    ),
    allow: rules.describe("Commands that never ask. * matches anything, and also nothing."),
    ask: rules.describe("Commands that always ask."),
    deny: rules.describe("Commands that are refused."),
  }),
  cockpit: Preferences.partial().describe(
    "How the cockpit looks and behaves. Read from your own config only.",
  ),
  sandbox: section({
    backend: z
      .enum(BACKEND_CHOICES)
      .describe("auto takes Docker when an engine answers, and else bubblewrap."),
    image: z
      .string()
      .min(1)
      .nullable()
      .describe(
        "pitwall:node, python, go, rust, java, cmake or base, also as pitwall:node@22 or pitwall:go+node; a path such as ./Dockerfile; or any image with bash and git.",
      ),
    cpus: z.number().positive().describe("CPUs for each sandbox."),
    memory: size.describe("Memory for each sandbox, such as 512m or 4g."),
    processes: z.int().min(16).describe("Processes and threads in each sandbox."),
    disk: size.describe("Disk space for each workspace."),
    env: z
      .array(
        z
          .string()
          .regex(/^[A-Za-z_]\w*$/, "Expected a variable's name, without a value")
          .refine(
            (name) => !/^ANTHROPIC_(API_KEY|AUTH_TOKEN)$/.test(name),
            "The model's key never enters a sandbox",
          ),
      )
      .describe("Names of your variables that reach sandboxes and checks."),
    workspaces: z
      .enum(["auto", "folder", "volume"])
      .describe(
        "Where Docker keeps workspaces. auto takes volumes for an engine that is remote, in a virtual machine, or has SELinux or remapped users.",
      ),
    docker: section({
      host: z
        .string()
        .max(500)
        .regex(
          /^((ssh|tcp):\/\/[\w[]\S*|unix:\/\/\/.+|\w[\w.+-]*)$/,
          "Expected an address such as ssh://user@host or tcp://host:2376, or a Docker context's name",
        )
        .nullable()
        .describe(
          "Where sandboxes run: ssh://user@host, tcp://host:2376 or a Docker context. It outranks DOCKER_HOST.",
        ),
    }),
    kubernetes: KubernetesConfig,
    network: section({
      allow: z
        .array(HostPattern)
        .describe("Hosts that sandboxes may reach: host, host:port or *.host. Without a port, 80 and 443."),
      hostPorts: z
        .array(z.int().min(1).max(65535))
        .describe("Ports of your loopback that appear inside sandboxes."),
    }),
  }),
});

export type ConfigFile = z.infer<typeof ConfigFile>;

export function sizeInBytes(size: string): number {
  return Math.round(parseFloat(size) * 1024 ** (/g/i.test(size) ? 3 : 2));
}

function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  return z.strictObject(shape).partial();
}

function isPort(port: number): boolean {
  return Number.isInteger(port) && port >= 1 && port <= 65535;
}
