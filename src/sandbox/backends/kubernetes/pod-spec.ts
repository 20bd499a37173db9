// A sandbox's pod manifest, and the names and labels of its objects.
import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type {
  V1Affinity,
  V1Container,
  V1Pod,
  V1ResourceRequirements,
  V1Volume,
} from "@kubernetes/client-node";
import {
  CACHE_PATH,
  HOME_PATH,
  type Host,
  type SandboxSpec,
  SCRATCH_PATH,
  type Service,
  SHARED_CACHE_PATH,
} from "../../backend.ts";
import { keeperCommand } from "../../keeper.ts";
import { WORKSPACE_PATH } from "../../sandbox.ts";
import { hostNamesOf, SERVICE_READY_MS } from "../services.ts";
import type { KubernetesSettings } from "./settings.ts";

export const CONTAINER = "sandbox";
export const KEEPER_SOCKET = "@pitwall-keeper";

/** The user of the Debian builds of the stock database images. */
const SERVICE_USER = 999;

/** Becomes the keeper. As the first process, nothing inside can kill it, and everything ends with it. */
const FIRST_PROCESS = `
for tool in git perl; do
  type -P $tool >/dev/null || { echo "The image has no $tool. A pod's image needs bash, git and perl."; exit 1; }
done
ulimit -f "$1" && shift && exec "$@"`;

/** A service's own name may not be a valid container name. */
export const sidecarName = (index: number): string => `service-${index + 1}`;

/** Kubernetes would replace `$(NAME)` in a command or a variable, and `$$` with `$`. */
const escapeDollars = (text: string): string => text.split("$").join("$$");

/** What manifests/network-policy.yaml selects. */
export const SANDBOX_LABEL = { "app.kubernetes.io/name": "pitwall-sandbox" };
/** As a label it holds a digest, since a workspace's name may not be a valid label. As an annotation, the name. */
export const WORKSPACE_KEY = "pitwall.workspace";

export const randomName = (): string => randomBytes(6).toString("hex");

const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

export interface PodPlan {
  name: string;
  image: string;
  labels: Labels;
  /** Null for a folder that goes with the pod. */
  claims: { workspace: string | null; cache: string | null; sharedCache: string | null };
}

export type Labels = Record<string, string>;

/** Meets the `restricted` Pod Security level. None of the sandbox's variables is in it. */
export function podFor(spec: SandboxSpec, settings: KubernetesSettings, plan: PodPlan): V1Pod {
  const { user } = settings;
  const resources = resourcesFor(spec, settings.reserve);
  const hostNames = ["localhost", "sandbox", ...hostNamesOf(spec.services)];
  // Nothing in the pod may write to /etc, and `hostAliases` refuses a name such as my_db.
  const etc = {
    passwd: `root:x:0:0::/root:/bin/bash\nagent:x:${user}:${user}::${HOME_PATH}:/bin/bash\n`,
    hosts: `127.0.0.1 ${hostNames.join(" ")}\n::1 localhost\n`,
  };
  const inEtc = (file: string): { name: string; mountPath: string; subPath: string } => ({
    name: "etc",
    mountPath: `/etc/${file}`,
    subPath: file,
  });
  const fileBlocks = String(Math.ceil(spec.diskBytes / 1024));
  const keeper = keeperCommand(KEEPER_SOCKET, settings.abandonSeconds);
  const { sharedCache } = plan.claims;
  const readOnly = spec.fillsCacheFrom === undefined;

  const sandbox: V1Container = {
    ...restrictedContainer(CONTAINER, plan.image, user, resources),
    command: ["bash", "--norc", "-c", FIRST_PROCESS, "bash", fileBlocks, ...keeper].map(escapeDollars),
    workingDir: WORKSPACE_PATH,
    volumeMounts: [
      // Below the volume's top, which may hold a lost+found.
      { name: "workspace", mountPath: WORKSPACE_PATH, subPath: "files" },
      ...(spec.cache === null ? [] : [{ name: "cache", mountPath: CACHE_PATH, subPath: "files" }]),
      ...(sharedCache
        ? [{ name: "shared-cache", mountPath: SHARED_CACHE_PATH, subPath: "files", readOnly }]
        : []),
      { name: "home", mountPath: HOME_PATH },
      { name: "scratch", mountPath: SCRATCH_PATH },
      { name: "shm", mountPath: "/dev/shm" },
      ...Object.keys(etc).map(inEtc),
    ],
  };
  const sidecars = spec.services.map((service, index) => ({
    ...restrictedContainer(
      sidecarName(index),
      service.image,
      settings.serviceUsers[service.name] ?? SERVICE_USER,
      resources,
    ),
    ...sidecarOf(service),
    volumeMounts: [inEtc("hosts")],
  }));
  const files = Object.keys(etc).map((path) => ({
    path,
    fieldRef: { fieldPath: `metadata.annotations['pitwall.${path}']` },
  }));

  return {
    metadata: {
      name: plan.name,
      labels: plan.labels,
      annotations: {
        [WORKSPACE_KEY]: spec.workspace,
        "pitwall.passwd": etc.passwd,
        "pitwall.hosts": etc.hosts,
      },
    },
    spec: {
      containers: [sandbox],
      initContainers: sidecars,
      volumes: [
        volume("workspace", plan.claims.workspace),
        ...(spec.cache === null ? [] : [volume("cache", plan.claims.cache)]),
        ...(sharedCache ? [volume("shared-cache", sharedCache)] : []),
        volume("home", null),
        volume("scratch", null),
        { name: "shm", emptyDir: { medium: "Memory", sizeLimit: String(Math.floor(spec.memoryBytes / 4)) } },
        { name: "etc", downwardAPI: { items: files } },
      ],
      hostname: "sandbox",
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // Names are looked up by the engine's proxy. Any other look-up fails at once, and tells nobody.
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      securityContext: {
        runAsNonRoot: true,
        fsGroup: user,
        fsGroupChangePolicy: "OnRootMismatch",
        seccompProfile: { type: "RuntimeDefault" },
      },
      runtimeClassName: settings.runtimeClass ?? undefined,
      nodeSelector: settings.nodeSelector,
      affinity: affinityFor(spec.services),
      tolerations: settings.tolerations,
      imagePullSecrets: settings.pullSecrets.map((name) => ({ name })),
    },
  };
}

/** Random, and not made from the folder's path: people who share a namespace may well have the same path. */
export function engineIdOf({ folder }: Host): string {
  const file = path.join(folder, "kubernetes-id");
  const known = existsSync(file) ? readFileSync(file, "utf8").trim() : "";
  if (known) return known;
  const id = randomName();
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(file, id, { flush: true });
  return id;
}

export function labelsOf(engine: string, workspace?: string): Labels {
  return { "pitwall.engine": engine, ...(workspace && { [WORKSPACE_KEY]: digest(workspace) }) };
}

export function labelSelector(labels: Labels): { labelSelector: string } {
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  return { labelSelector: pairs.join(",") };
}

export function claimName(
  engine: string,
  kind: "workspace" | "cache" | "private-cache",
  name: string,
): string {
  return `pitwall-${kind}-${engine}-${digest(name)}`;
}

/** A node runs only its own platform. It is a preference, since the image may have others than the one named. */
function affinityFor(services: Service[]): V1Affinity | undefined {
  const values = [...new Set(services.flatMap(({ platform }) => platform?.architecture ?? []))];
  if (values.length === 0) return undefined;
  const preference = { matchExpressions: [{ key: "kubernetes.io/arch", operator: "In", values }] };
  return { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } };
}

function volume(name: string, claimName: string | null): V1Volume {
  return claimName === null ? { name, emptyDir: {} } : { name, persistentVolumeClaim: { claimName } };
}

function resourcesFor({ cpus, memoryBytes }: SandboxSpec, reserve: number): V1ResourceRequirements {
  const share = (part: number): Record<string, string> => ({
    cpu: `${Math.ceil(cpus * part * 1000)}m`,
    memory: `${Math.ceil((memoryBytes * part) / 2 ** 20)}Mi`,
  });
  return { requests: share(reserve), limits: share(1) };
}

function restrictedContainer(
  name: string,
  image: string,
  user: number,
  resources: V1ResourceRequirements,
): V1Container {
  return {
    ...{ name, image, resources },
    // So that the reason for a failure can be read without the right to read logs.
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: {
      runAsUser: user,
      runAsGroup: user,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
    },
  };
}

/** An init container that is always restarted runs beside the sandbox, and ends with it. */
function sidecarOf({ env, entrypoint, command, healthcheck }: Service): Partial<V1Container> {
  return {
    restartPolicy: "Always",
    command: entrypoint?.map(escapeDollars),
    args: command?.map(escapeDollars),
    env: Object.entries(env).map(([name, value]) => ({ name, value: escapeDollars(value) })),
    ...(healthcheck && {
      startupProbe: {
        exec: { command: healthcheck.map(escapeDollars) },
        periodSeconds: 1,
        timeoutSeconds: 10,
        failureThreshold: SERVICE_READY_MS / 1000,
      },
    }),
  };
}
