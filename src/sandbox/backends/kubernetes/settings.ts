import { z } from "zod";

const name = z.string().regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, "Expected a Kubernetes name");
const uid = z
  .int()
  .min(1, "The restricted Pod Security level does not allow root")
  .max(2 ** 31 - 1);

const Toleration = z
  .strictObject({
    key: z.string(),
    operator: z.enum(["Equal", "Exists"]),
    value: z.string(),
    effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    tolerationSeconds: z.int().min(0),
  })
  .partial();

const Settings = z.strictObject({
  context: z
    .string()
    .min(1)
    .nullable()
    .describe("A context of your kubeconfig. By default, the current one."),
  namespace: name.nullable().describe("Where pods go. By default, the context's namespace."),
  runtimeClass: name.nullable().describe("The pods' RuntimeClass, such as one for gVisor or Kata."),
  nodeSelector: z.record(z.string().min(1), z.string()).describe("Labels that a pod's node must have."),
  tolerations: z.array(Toleration).describe("Taints that pods put up with, as in a pod's spec."),
  pullSecrets: z.array(name).describe("Secrets of the namespace that log in to image registries."),
  reserve: z.number().positive().max(1).describe("The share of sandbox.cpus and memory that a pod requests."),
  persistent: z.boolean().describe("Keep each workspace on a volume claim. Otherwise it goes with its pod."),
  storageClass: name.nullable().describe("For the workspaces' claims. By default, the cluster's default."),
  cacheStorageClass: name
    .nullable()
    .describe("A ReadWriteMany class for package caches. Without one, each pod starts with an empty cache."),
  user: uid.describe("The user and group id of the agent's processes."),
  serviceUsers: z.record(z.string(), uid).describe("User ids by service. Any other service runs as 999."),
  abandonSeconds: z
    .int()
    .min(10)
    .max(7 * 24 * 3600)
    .describe("A pod ends by itself when it has not heard from its engine for this long."),
});

export type KubernetesSettings = z.infer<typeof Settings>;

/** `sandbox.kubernetes` in the config. */
export const KubernetesConfig = Settings.partial();

const DEFAULTS: KubernetesSettings = {
  context: null,
  namespace: null,
  runtimeClass: null,
  nodeSelector: {},
  tolerations: [],
  pullSecrets: [],
  reserve: 0.25,
  persistent: true,
  storageClass: null,
  cacheStorageClass: null,
  user: 1000,
  serviceUsers: {},
  abandonSeconds: 900,
};

export function settingsFrom(config: unknown = {}): KubernetesSettings {
  return { ...DEFAULTS, ...KubernetesConfig.parse(config) };
}
