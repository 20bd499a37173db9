// The JVM ignores the proxy and CA variables, so it gets both in its own forms, and Maven the person's mirrors.
import { createHash } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import XMLBuilder from "fast-xml-builder";
import { XMLParser } from "fast-xml-parser";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { HOME_PATH } from "../../../sandbox/backend.ts";
import { JDK_FILES } from "../../../sandbox/backends/jdk.ts";
import { parseDotenv, valueAt } from "../../base/formats.ts";
import { gradleDefaults, mavenDefaults, pluginDownloadHosts } from "./java-registries.ts";
import { findProgram, homePath, readText, type ToolSettings, urlsIn } from "./package-managers.ts";

type Variables = Record<string, string>;

const GRADLE_HOME = `${HOME_PATH}/.gradle`;
const DIRECT_HOSTS = ["localhost", "*.localhost", "127.*", "[::1]", "0.0.0.0", "[::0]", "sandbox"];
const OPTION_VARIABLES = [
  "JAVA_TOOL_OPTIONS",
  "JDK_JAVA_OPTIONS",
  "_JAVA_OPTIONS",
  "MAVEN_OPTS",
  "GRADLE_OPTS",
];

/** On a terminal, Gradle would redraw its progress bars into the output. */
const PLAIN_CONSOLE = "org.gradle.console=plain";

/** Every JDK's own store has this password. It only guards a checksum. */
const STORE_PASSWORD = "changeit";

/** `<items><item/>…</items>`. An empty element is parsed as a string, and a lone item as itself. */
function listOf<T>(name: string, item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((parent) => [valueAt(parent, name) ?? []].flat(), z.array(item)).catch([]);
}

const text = z.string().optional();
const policy = z.object({ enabled: text, updatePolicy: text }).optional().catch(undefined);
const repository = z.object({ id: text, url: text, releases: policy, snapshots: policy });
const login = z.object({ password: text, passphrase: text });
const mavenConfig = z.object({
  mirrors: listOf("mirror", z.object({ id: text, url: text, mirrorOf: text, blocked: text })),
  profiles: listOf(
    "profile",
    z.object({
      id: z.string().default("default"),
      activation: z.object({ activeByDefault: text }).catch({}),
      repositories: listOf("repository", repository),
      pluginRepositories: listOf("pluginRepository", repository),
    }),
  ),
  activeProfiles: listOf("activeProfile", z.string()),
  pluginGroups: listOf("pluginGroup", z.string()),
  servers: listOf("server", login),
  proxies: listOf("proxy", login),
});

/** The mirrors and the active profiles' repositories, from the person's settings and their Maven's own. */
export function mavenSettings(env: Variables, proxyPort: number, directHosts: string[]): ToolSettings {
  const configs = [homePath(env, ".m2/settings.xml"), besideProgram(env, "mvn", "conf/settings.xml")].flatMap(
    (file) => readMavenConfig(file, env) ?? [],
  );
  // A folder of this machine would break every build inside.
  const isRemote = ({ url }: { url?: string }): boolean => urlsIn(url).length > 0;
  const mirrors = configs.flatMap((config) => config.mirrors).filter(isRemote);
  const active = configs.flatMap((config) => config.activeProfiles);
  const profiles = configs
    .flatMap((config) => config.profiles)
    .filter(({ id, activation }) => active.includes(id) || activation.activeByDefault === "true");
  const repositories = profiles.flatMap((profile) => profile.repositories).filter(isRemote);
  const pluginRepositories = profiles.flatMap((profile) => profile.pluginRepositories).filter(isRemote);

  const nonProxyHosts = [...DIRECT_HOSTS, ...directHosts].join("|");
  const proxy = ["http", "https"].map((protocol) => ({
    id: `pitwall-${protocol}`,
    protocol,
    host: "127.0.0.1",
    port: proxyPort,
    nonProxyHosts,
  }));
  const profile = {
    id: "pitwall",
    repositories: { repository: repositories },
    pluginRepositories: { pluginRepository: pluginRepositories },
  };
  const settings = {
    proxies: { proxy },
    mirrors: { mirror: mirrors },
    pluginGroups: { pluginGroup: configs.flatMap((config) => config.pluginGroups) },
    profiles: { profile },
    activeProfiles: { activeProfile: profile.id },
  };
  const used = [
    ...mirrors.filter(({ blocked }) => blocked !== "true"),
    ...repositories,
    ...pluginRepositories,
  ];
  return {
    name: "maven",
    env: { MVNW_REPOURL: env.MVNW_REPOURL },
    files: { [`${HOME_PATH}/.m2/settings.xml`]: new XMLBuilder({ format: true }).build({ settings }) },
    registries: urlsIn(env.MVNW_REPOURL, ...used.map(({ url }) => url)),
    tokens: configs
      .flatMap((config) => [...config.servers, ...config.proxies])
      .flatMap(({ password, passphrase }) => [password ?? [], passphrase ?? []].flat()),
    defaults: () => mavenDefaults(env),
  };
}

/** Gradle has no setting for a mirror, so it has only its defaults. */
export function gradleSettings(env: Variables): ToolSettings {
  return {
    name: "gradle",
    env: {},
    registries: [],
    defaults: () => gradleDefaults(env),
    downloads: pluginDownloadHosts,
  };
}

function readMavenConfig(file: string | undefined, env: Variables): z.infer<typeof mavenConfig> | undefined {
  const parser = new XMLParser({
    parseTagValue: false,
    tagValueProcessor: (_, value) =>
      value.replace(/\$\{env\.(\w+)\}/g, (_match, name: string) => env[name] ?? ""),
  });
  try {
    return z.object({ settings: mavenConfig }).parse(parser.parse(readText(file))).settings;
  } catch {
    return undefined;
  }
}

/** A file of the installation that a program on the person's PATH belongs to. */
function besideProgram(env: Variables, name: string, file: string): string | undefined {
  const program = findProgram(env, name);
  return program && path.resolve(realpathSync(program), "../..", file);
}

/**
 * What any JVM needs inside. `roots` are the public certificates and `added` the person's own, as PEM. Those in the
 * person's Java trust store are kept too.
 */
export function jvmSettings(
  env: Variables,
  proxyPort: number,
  directHosts: string[],
  { roots, added }: { roots: readonly string[]; added: string[] },
): { env: Variables; files: Record<string, string | Buffer> } {
  const known = new Set(roots.map(base64));
  const trusted = new Set([...known, ...added.map(base64), ...trustStoresOf(env).flatMap(certificatesIn)]);

  const proxy = [
    ...["http", "https"].flatMap((scheme) => [
      `${scheme}.proxyHost=127.0.0.1`,
      `${scheme}.proxyPort=${proxyPort}`,
    ]),
    `http.nonProxyHosts=${[...DIRECT_HOSTS, ...directHosts].join("|")}`,
  ];
  const trust = trusted.size > known.size ? [`javax.net.ssl.trustStore=${JDK_FILES.cacerts}`] : [];
  // The JVM takes its home from the passwd entry, which in an image may be another user's.
  const home = `user.home=${HOME_PATH}`;
  const options = (...properties: string[]): string => properties.map((each) => `-D${each}`).join(" ");
  const lines = (properties: string[], prefix = ""): string =>
    properties.map((each) => `${prefix}${each}\n`).join("");
  return {
    env: {
      PITWALL_JAVA_OPTIONS: options(home, ...proxy, ...trust),
      MAVEN_OPTS: options(home, ...trust),
      GRADLE_USER_HOME: GRADLE_HOME,
    },
    files: {
      [JDK_FILES.netProperties]: lines(proxy),
      [JDK_FILES.cacerts]: keyStoreOf([...trusted]),
      [`${GRADLE_HOME}/gradle.properties`]:
        lines([PLAIN_CONSOLE]) + lines([...proxy, ...trust], "systemProp."),
    },
  };
}

const decoded = new LRUCache<string, string>({
  max: 1000,
  memoMethod: (pem) => pem.replace(/-----[A-Z ]+-----|\s/g, ""),
});
const base64 = (pem: string): string => decoded.memo(pem);

/** Every sandbox gets one, and nearly always the same. */
let lastStore: { certificates: string[]; file: Buffer } | undefined;

function keyStoreOf(certificates: string[]): Buffer {
  if (!lastStore || !isDeepStrictEqual(lastStore.certificates, certificates))
    lastStore = { certificates, file: keyStore(certificates) };
  return lastStore.file;
}

function trustStoresOf(env: Variables): string[] {
  const gradleHome = env.GRADLE_USER_HOME ?? homePath(env, ".gradle");
  const gradle = parseDotenv(readText(path.join(gradleHome, "gradle.properties")));
  const named = OPTION_VARIABLES.map(
    (name) => /-Djavax\.net\.ssl\.trustStore=(\S+)/.exec(env[name] ?? "")?.[1],
  );
  const jdk = env.JAVA_HOME || besideProgram(env, "java", ".");
  const own = jdk ? ["lib", "jre/lib"].map((lib) => path.join(jdk, lib, "security/cacerts")) : [];
  return [...named, gradle["systemProp.javax.net.ssl.trustStore"], ...own].flatMap((file) =>
    file && path.isAbsolute(file) ? [file] : [],
  );
}

/** What comes before a certificate in JKS, and in a PKCS #12 store without a password, as the JDK's own is. */
const CERTIFICATE_MARKS = [
  { mark: Buffer.from("\x00\x05X.509", "latin1"), gap: 4 },
  { mark: Buffer.from("2a864886f70d01091601", "hex"), gap: 8 },
];

/** In base64. Certificates only: a private key in the same store stays behind. */
function certificatesIn(file: string): string[] {
  try {
    const store = readFileSync(file);
    return CERTIFICATE_MARKS.flatMap(({ mark, gap }) => {
      const found: string[] = [];
      for (let at = store.indexOf(mark); at >= 0; at = store.indexOf(mark, at + 1)) {
        const start = at + mark.length + gap;
        // A DER sequence, with its length in two bytes.
        if (store.readUInt16BE(start) === 0x3082)
          found.push(store.toString("base64", start, start + 4 + store.readUInt16BE(start + 2)));
      }
      return found;
    });
  } catch {
    return [];
  }
}

/** A JKS file, which every Java reads without being told its type or password. */
function keyStore(certificates: string[]): Buffer {
  const number = (value: number, bytes: number): Buffer =>
    Buffer.from(value.toString(16).padStart(bytes * 2, "0"), "hex");
  const string = (value: string): Buffer[] => [number(value.length, 2), Buffer.from(value)];
  const [magic, version, trustedEntry, created] = [0xfeedfeed, 2, 2, 0];
  const entries = certificates.flatMap((certificate, index) => {
    const der = Buffer.from(certificate, "base64");
    const head = [number(trustedEntry, 4), ...string(`ca-${index}`), number(created, 8)];
    return [...head, ...string("X.509"), number(der.length, 4), der];
  });
  const body = Buffer.concat([magic, version, certificates.length].map((n) => number(n, 4)).concat(entries));
  const password = Buffer.from(STORE_PASSWORD, "utf16le").swap16();
  // The format fixes this phrase.
  const checksum = createHash("sha1").update(password).update("Mighty Aphrodite").update(body).digest();
  return Buffer.concat([body, checksum]);
}
