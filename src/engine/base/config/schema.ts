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
} from "../../../protocol/values.ts";
import { KubernetesConfig } from "../../../sandbox/backends/kubernetes/settings.ts";
import { BACKEND_CHOICES } from "../../../sandbox/registry.ts";
import { ServicesConfig } from "../../services/environment/services.ts";
import { IndexConfig } from "../../services/index/vectors/choice.ts";
import { McpConfig } from "./mcp.ts";
import { NotifyConfig } from "./notify.ts";
import { WarehouseConfig } from "./warehouse.ts";

export const DEFAULT_MODEL = "claude-opus-5-6";

const command = z.string().regex(/\S/, "Expected a command");
const size = z
  .string()
  .regex(/^(?!0+\D*$)\d+(\.\d+)? ?[mg](i?b)?$/i, 'Expected a size such as "512m" or "4g"');
const rules = z.array(z.string().regex(/\S/, "Expected a command pattern"));

function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  return z.strictObject(shape).partial();
}

const paths = z.array(z.string().min(1));
const afterEdit = z.array(AfterEditHook).max(50);

const role = section({ name: z.string().min(1), effort: Effort });

/** One `agent.config.json`. Every key is optional; the descriptions go into the JSON Schema. */
export const ConfigFile = section({
  $schema: z.string(),
  model: section({
    name: z.string().min(1).describe("The model that agents use."),
    effort: Effort.nullable().describe("How hard the model thinks. By default, as the service chooses."),
    roles: section({ coder: role, initializer: role, summary: role }).describe(
      "Another model or effort for one role.",
    ),
    baseUrl: z
      .url({ protocol: /^https?$/ })
      .nullable()
      .describe("Another server that speaks the Messages API. ANTHROPIC_BASE_URL outranks it."),
    plain: z.boolean().describe("Send no thinking, effort or cache breakpoints."),
    webSearch: z.boolean().describe("Let the model service search the web, at a cent a search."),
    keyCommand: command.nullable().describe("Prints the API key, when no variable holds it."),
    idleSeconds: z
      .number()
      .positive()
      .max(3600)
      .describe("A reply that is silent for this long is asked for again."),
    prices: z.record(z.string(), Price).describe("By model, in dollars per million tokens."),
  }),
  agents: section({
    max: z.int().min(1).describe("A task starts only while fewer agents than this are at work."),
    checkAttempts: z.int().min(1).describe("How many times the check may fail before the task does."),
    setUpAheadAfter: z
      .number()
      .min(0)
      .nullable()
      .describe(
        "Where the set-up takes this many seconds, the next task's workspace is set up ahead. null: never.",
      ),
    stuckDetection: z.boolean().describe("Nudge, replace and then ask about an agent that gets nowhere."),
  }),
  context: section({
    maxTokens: z
      .int()
      .min(4000)
      .describe("Before a request would be larger, the agent starts a new context window."),
  }),
  budget: section({
    task: BudgetChange.nullable().describe(
      "Limits for each task: by default $20, and 250,000 tokens to the dollar on a model without a price. In your own config, null lifts one or all.",
    ),
    day: Budget.describe("Limits for all tasks together, from midnight."),
  }),
  setup: command.nullable().describe("Runs once in each new workspace, and before each check."),
  check: command.nullable().describe("The default for --check: a command that passes when a task is done."),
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
    .describe("By a repository's path, what you add for it alone. Read from your own config only."),
  services: ServicesConfig.describe(
    "Containers, such as a database, that each Docker or Kubernetes sandbox gets on localhost.",
  ),
  mcp: McpConfig,
  notify: NotifyConfig,
  index: IndexConfig,
  warehouse: WarehouseConfig,
  approvals: section({
    mode: ApprovalMode.describe("How much agents may do without asking."),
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
        "pitwall:node, python, go, rust or base; a path such as ./Dockerfile; or any image with bash and git.",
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
    workspaces: z.enum(["auto", "folder", "volume"]).describe("Where Docker keeps workspaces."),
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
      allow: z.array(HostPattern).describe("Hosts that sandboxes may reach: host, host:port or *.host."),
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
