// A sandbox's services: detected in the project's Compose file, and converted from the config.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import type { Platform, Service } from "../../../sandbox/backend.ts";
import { shellWord } from "../../../sandbox/quote.ts";
import { HostName, type ServiceConfig, ServicesConfig } from "../../base/config/schema.ts";
import { parseDotenv } from "../../base/formats.ts";
import type { ProjectFolder } from "./project-folder.ts";
import { wordsOf } from "./sources/shell-text.ts";

const COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

/** Images of common backing services, and the port that each listens on. */
const KNOWN_SERVICES: [RegExp, number][] = [
  [/^(postgres(ql)?|postgis|pgvector|timescaledb.*)$/, 5432],
  [/^(mysql|mariadb)$/, 3306],
  [/^(redis|redis-stack.*|valkey)$/, 6379],
  [/^mongo(db)?$/, 27017],
  [/^memcached$/, 11211],
  [/^rabbitmq$/, 5672],
  [/^(elasticsearch|opensearch)$/, 9200],
  [/^(cp-)?kafka$/, 9092],
  [/^(cp-)?zookeeper$/, 2181],
  [/^(minio|clickhouse-server)$/, 9000],
  [/^nats$/, 4222],
];

/** Keys that are supported, or that make no difference to a test. Any other is reported as dropped. */
const SILENT_KEYS =
  /^(image|platform|environment|command|ports|expose|healthcheck|container_name|hostname|restart|depends_on|networks|labels|logging|x-.*)$/;

/** Other names that Docker takes for a processor. */
const ARCHITECTURES = new Map([
  ["x86_64", "amd64"],
  ["x86-64", "amd64"],
  ["aarch64", "arm64"],
  ["i386", "386"],
]);

const words = z.union([z.string(), z.array(z.string())]);
const ComposeService = z.looseObject({
  image: z.string().optional(),
  environment: z.union([z.array(z.string()), z.record(z.string(), z.string().nullable())]).nullish(),
  platform: z.string().nullish(),
  entrypoint: words.nullish(),
  command: words.nullish(),
  container_name: z.string().nullish(),
  hostname: z.string().nullish(),
  networks: z
    .union([
      z.array(z.string()),
      z.record(z.string(), z.object({ aliases: z.array(z.string()).nullish() }).nullable()),
    ])
    .nullish(),
  depends_on: z.union([z.array(z.string()), z.record(z.string(), z.unknown())]).nullish(),
  ports: z
    .array(
      z.union([
        z.string(),
        z.object({ target: z.string(), published: z.string().optional(), protocol: z.string().optional() }),
      ]),
    )
    .nullish(),
  expose: z.array(z.string()).nullish(),
  healthcheck: z.object({ test: words.optional(), disable: z.string().optional() }).nullish(),
});
type ComposeService = z.infer<typeof ComposeService>;

const ComposeFile = z.object({ services: z.record(z.string(), z.unknown()) });

/** `$$`, `$NAME`, or `${NAME}` with an operator and a word, which may hold one more reference. */
const VARIABLE_REFERENCE = /\$(?:\$|([a-z_]\w*)|\{([a-z_]\w*)(?:(:?[-+?])((?:\$\{[^}]*\}|[^}])*))?\})/gi;

type Variables = Record<string, string>;

export interface DetectedServices {
  services: ServicesConfig;
  /** The names of those that hold a value from `.env`, which may be a secret and must not go into a config. */
  servicesFromDotenv: string[];
  /** What the person should know. */
  notes: string[];
}

/** The backing services in the project's Compose file, without anything that reaches the host, such as volumes. */
export async function detectServices(top: ProjectFolder): Promise<DetectedServices> {
  const file = COMPOSE_FILES.find((name) => top.has(name));
  if (!file) return { services: {}, servicesFromDotenv: [], notes: [] };
  const { default: yaml } = await import("yaml");
  let declared: Record<string, unknown>;
  try {
    // Scalars stay as they are written, so a password of 0123 or 1.10 is not turned into a number.
    const document: unknown = yaml.parse(top.text(file) ?? "", {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      logLevel: "error",
    });
    declared = ComposeFile.parse(document).services;
  } catch (error) {
    const problem =
      error instanceof z.ZodError ? "it has no services" : headline(messageOf(error), 120).replace(/:$/, "");
    return { services: {}, servicesFromDotenv: [], notes: [`${file} is not used: ${problem}.`] };
  }

  const dotenv = parseDotenv(top.text(".env") ?? "");
  const services: ServicesConfig = {};
  const servicesFromDotenv: string[] = [];
  const override = file.replace(".", ".override.");
  const notes = top.has(override) ? [`${override} is not read.`] : [];
  const dependencies = new Map<ServiceConfig, string[]>();
  for (const [name, entry] of Object.entries(declared)) {
    const note = (text: string): number => notes.push(`${file}: ${name} ${text}.`);
    const { value, used, unset } = interpolate(entry, dotenv);
    const { data: service, error } = ComposeService.safeParse(value);
    if (!service) {
      note(`is left out, as its ${String(error.issues[0]?.path[0] ?? "entry")} cannot be read`);
      continue;
    }
    const reason = reasonToLeaveOut(service, Object.values(declared));
    const { data: converted } = ServicesConfig.safeParse({ [name]: convert(name, service, dotenv) });
    const config = converted?.[name];
    if (reason !== null || !config) {
      note(`is left out, as ${reason ?? "its name, image, platform or ports cannot be read"}`);
      continue;
    }
    services[name] = config;
    const needs = service.depends_on ?? [];
    dependencies.set(config, Array.isArray(needs) ? needs : Object.keys(needs));
    const dropped = Object.keys(service).filter((key) => !SILENT_KEYS.test(key) && !(key in config));
    if (dropped.length > 0) note(`runs without its ${dropped.join(", ")}`);
    // `used` lacks the variables that are passed on by name alone.
    if (used.length > 0 || !isDeepStrictEqual(variablesOf(service, dotenv), variablesOf(service, {})))
      servicesFromDotenv.push(name);
    if (unset.length > 0) note(`needs ${unset.join(", ")}, which .env does not set`);
  }
  for (const [config, needs] of dependencies) {
    const kept = needs.filter((name) => Object.hasOwn(services, name));
    if (kept.length > 0) config.dependsOn = kept;
  }
  return { services, servicesFromDotenv, notes };
}

/** Each comes after those that it depends on, as far as a cycle allows. */
export function toServices(config: ServicesConfig): Service[] {
  const seen = new Set<string>();
  function withDependencies(name: string): Service[] {
    const service = config[name];
    if (!service || seen.has(name)) return [];
    seen.add(name);
    return [...(service.dependsOn ?? []).flatMap(withDependencies), toService(name, service)];
  }
  return Object.keys(config).flatMap(withDependencies);
}

function toService(name: string, config: ServiceConfig): Service {
  const {
    image,
    platform,
    aliases,
    dependsOn,
    env = {},
    entrypoint,
    command,
    ports = [],
    healthcheck,
  } = config;
  const split = (line: string | string[]): string[] => (typeof line === "string" ? wordsOf(line) : line);
  return {
    name,
    image,
    ...(platform && { platform: parsePlatform(platform) }),
    ...(aliases && { aliases }),
    ...(dependsOn && { dependsOn }),
    env,
    ...(entrypoint && { entrypoint: split(entrypoint) }),
    command: command ? split(command) : null,
    ports: ports.map((port) => {
      const [published = 0, target = published] = String(port).split(":").map(Number);
      return { published, target };
    }),
    healthcheck: healthcheck === undefined ? null : ["sh", "-c", healthcheck],
  };
}

function parsePlatform(platform: string): Platform {
  const [processor = "", variant] = platform
    .toLowerCase()
    .replace(/^linux\//, "")
    .split("/");
  return {
    os: "linux",
    architecture: ARCHITECTURES.get(processor) ?? processor,
    ...(variant && { variant }),
  };
}

/** Substitutes variables as Compose does, in every string of a value, and lists those that were set and unset. */
function interpolate(
  document: unknown,
  variables: Variables,
): { value: unknown; used: string[]; unset: string[] } {
  const used = new Set<string>();
  const unset = new Set<string>();
  const fill = (text: string): string =>
    text.replace(
      VARIABLE_REFERENCE,
      (_, bare?: string, braced?: string, operator?: string, word?: string) => {
        const name = bare ?? braced;
        if (name === undefined) return "$";
        const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
        const isSet = operator?.startsWith(":") ? Boolean(value) : value !== undefined;
        if (operator?.endsWith("+")) return isSet ? fill(word ?? "") : "";
        if (!isSet && operator?.endsWith("-")) return fill(word ?? "");
        (isSet ? used : unset).add(name);
        return value ?? "";
      },
    );
  const value: unknown = JSON.parse(JSON.stringify(document), (_, each: unknown) =>
    typeof each === "string" ? fill(each) : each,
  );
  return { value, used: [...used], unset: [...unset] };
}

function usualPort(image: string): number | undefined {
  const name = image.replace(/@.*/, "").replace(/.*\//, "").replace(/:.*/, "");
  return KNOWN_SERVICES.find(([pattern]) => pattern.test(name))?.[1];
}

function reasonToLeaveOut(service: ComposeService, all: unknown[]): string | null {
  const { image } = service;
  const isBuilt = all.some((other) => {
    const { data } = ComposeService.safeParse(other);
    return data?.build !== undefined && data.image === image;
  });
  if (service.build !== undefined || (image && isBuilt)) return "it is the project's own build";
  if (!image) return "it names no image";
  if (service.profiles) return "it only starts with a profile";
  if (service.env_file && !service.environment) return "its variables are in a file";
  if (usualPort(image) !== undefined) return null;
  const usesProject = service.depends_on !== undefined || mountsHostFiles(service);
  return usesProject || !(service.ports ?? service.expose)
    ? "it does not look like a service that tests use"
    : null;
}

function mountsHostFiles({ volumes }: ComposeService): boolean {
  const source = z.union([z.string(), z.object({ source: z.string() }).transform((volume) => volume.source)]);
  return (
    Array.isArray(volumes) && volumes.some((volume) => /^[./~]/.test(source.safeParse(volume).data ?? ""))
  );
}

function convert(name: string, service: ComposeService, dotenv: Variables): ServiceConfig {
  const { image = "", platform, entrypoint, command } = service;
  const aliases = aliasesOf(service).filter((alias) => alias !== name);
  // It may be a script that a volume would have brought.
  const hasEntrypoint = entrypoint && entrypoint.length > 0 && !mountsHostFiles(service);
  const env = variablesOf(service, dotenv);
  const ports = portsOf(service);
  const healthcheck = healthcheckOf(service);
  return {
    image,
    ...(platform && platform !== "linux" && { platform }),
    ...(aliases.length > 0 && { aliases }),
    ...(Object.keys(env).length > 0 && { env }),
    ...(hasEntrypoint && { entrypoint }),
    ...(command && command.length > 0 && { command }),
    ...(ports.length > 0 && { ports }),
    ...(healthcheck && { healthcheck }),
  };
}

/** The names by which Compose's other containers would reach it. */
function aliasesOf({ container_name, hostname, networks }: ComposeService): string[] {
  const joined = Array.isArray(networks) ? [] : Object.values(networks ?? {});
  const names = [container_name, hostname, ...joined.flatMap((network) => network?.aliases ?? [])];
  return [...new Set(names.flatMap((name) => HostName.safeParse(name).data ?? []))];
}

/** A name without a value takes the one in `.env`. */
function variablesOf({ environment }: ComposeService, dotenv: Variables): Variables {
  const pairs = Array.isArray(environment)
    ? environment.map((pair) => pair.split(/=(.*)/s, 2))
    : Object.entries(environment ?? {});
  return Object.fromEntries(
    pairs.flatMap(([name = "", given]) => {
      const value = given ?? dotenv[name];
      return value === undefined ? [] : [[name, value]];
    }),
  );
}

function portsOf({ image = "", ports, expose }: ComposeService): (number | string)[] {
  const listed = (ports ?? expose ?? []).map((port) =>
    typeof port === "string" ? port : `${port.published ?? ""}:${port.target}/${port.protocol ?? "tcp"}`,
  );
  const found = listed.filter((port) => !port.endsWith("/udp")).flatMap(expandPort);
  const usual = usualPort(image);
  return found.length > 0 || usual === undefined ? found : [usual];
}

/** `[address:][published:]target[/tcp]`, where either port may be a range. */
function expandPort(port: string): (number | string)[] {
  const [targets = "", published = ""] = port
    .replace(/\/tcp$/, "")
    .split(":")
    .reverse();
  const [first = NaN, last = first] = targets.split("-").map(Number);
  const outer = parseInt(published) || first;
  const count = last > first ? Math.min(last - first + 1, 100) : 1;
  return Array.from({ length: count }, (_, i) => (outer === first ? first + i : `${outer + i}:${first + i}`));
}

function healthcheckOf({ healthcheck }: ComposeService): string | undefined {
  const test = healthcheck?.disable === "true" ? undefined : healthcheck?.test;
  if (!Array.isArray(test)) return test;
  const [kind, ...rest] = test;
  if (kind === "CMD") return rest.map(shellWord).join(" ");
  return kind === "CMD-SHELL" ? rest.join(" ") : undefined;
}
