import { existsSync } from "node:fs";
import path from "node:path";
import type { KubeConfig, User } from "@kubernetes/client-node";
import type { Host, Unusable } from "../../backend.ts";
import type { KubernetesSettings } from "./settings.ts";

export type Client = typeof import("@kubernetes/client-node");

export interface Place {
  config: KubeConfig;
  context: string;
  namespace: string;
}

/** Keeps a task where its workspace is, whichever context the person switches to later. */
export function pinsOf({ context, namespace }: Place): Host["env"] {
  return { PITWALL_KUBE_CONTEXT: context, PITWALL_KUBE_NAMESPACE: namespace };
}

/** Reads the files as kubectl does, by the client's variables. The library's own way would use the engine's. */
export function locate(client: Client, { env }: Host, settings: KubernetesSettings): Place | Unusable {
  const named = env.KUBECONFIG?.split(path.delimiter) ?? [path.join(env.HOME ?? "/", ".kube", "config")];
  const files = named.filter((file) => path.isAbsolute(file) && existsSync(file));
  if (files.length === 0) {
    return {
      detail: `there is no kubeconfig at ${named.join(" or ")}`,
      fix: "Log in to your cluster as for kubectl, or set KUBECONFIG to the file's absolute path.",
    };
  }
  const parts: KubeConfig[] = [];
  for (const file of files) {
    const part = new client.KubeConfig();
    try {
      part.loadFromFile(file);
    } catch (error) {
      // Later lines quote the file, which holds keys.
      const [problem] = (error as Error).message.split("\n");
      return { detail: `${file} is not a kubeconfig: ${problem}`, fix: "Mend it, or change KUBECONFIG." };
    }
    parts.push(part);
  }

  const current = parts.find(({ currentContext }) => currentContext)?.currentContext ?? "";
  const context = settings.context ?? env.PITWALL_KUBE_CONTEXT ?? current;
  const config = new client.KubeConfig();
  // Of two entries with one name, the first counts.
  config.loadFromOptions({
    clusters: parts.flatMap(({ clusters }) => clusters),
    users: parts.flatMap(({ users }) => users.map((user) => withClientsPath(user, env))),
    contexts: parts.flatMap(({ contexts }) => contexts),
    currentContext: context,
  });
  if (!config.getCurrentCluster()) {
    const known = config.contexts.map(({ name }) => name).join(", ") || "none";
    return {
      detail: context ? `the kubeconfig has no context ${context} with a cluster` : "no context is current",
      fix: `Name one in sandbox.kubernetes.context. The kubeconfig has: ${known}.`,
    };
  }
  const pinned = context === env.PITWALL_KUBE_CONTEXT ? env.PITWALL_KUBE_NAMESPACE : undefined;
  const namespace = settings.namespace ?? pinned ?? config.getContextObject(context)?.namespace;
  return { config, context, namespace: namespace || "default" };
}

/** A credential plugin, such as a cloud's own command, is looked for on the PATH of the task's client. */
function withClientsPath(user: User, env: Host["env"]): User {
  const plugin = user.exec as { env?: unknown[] | null } | undefined;
  if (!plugin) return user;
  const given = ["PATH", "HOME"].flatMap((name) => (env[name] ? [{ name, value: env[name] }] : []));
  return { ...user, exec: { ...plugin, env: [...given, ...(plugin.env ?? [])] } };
}
