import type { Enclosure, Finding } from "../../backend.ts";
import { SandboxError } from "../../sandbox.ts";
import type { SandboxSpec } from "../../spec.ts";
import { unlessAborted } from "../../waiting.ts";
import type { Cluster } from "./cluster.ts";
import { type Labels, randomName, SANDBOX_LABEL } from "./names.ts";
import type { KubernetesSettings } from "./settings.ts";
import { startPod } from "./start.ts";

/** The same as manifests/role.yaml. */
export const RIGHTS = {
  pods: ["create", "get", "list", "delete"],
  persistentvolumeclaims: ["create", "get", "list", "delete"],
  "pods/exec": ["create", "get"],
  events: ["list"],
};

export const GRANT_ROLE =
  "Have pitwall's manifests/role.yaml bound to you there, as docs/kubernetes.md shows.";

const TRIAL_SECONDS = 90;

/** Checks the person's rights, and then tries a pod like a task's. */
export async function examineCluster(
  cluster: Cluster,
  settings: KubernetesSettings,
  spec: SandboxSpec,
  where: string,
): Promise<Finding[]> {
  const wanted = Object.entries(RIGHTS).flatMap(([what, verbs]) => verbs.map((verb) => ({ verb, what })));
  const granted = await Promise.all(wanted.map(({ verb, what }) => cluster.may(verb, what)));
  const missing = wanted.filter((_, index) => !granted[index]).map(({ verb, what }) => `${verb} ${what}`);
  if (missing.length > 0) {
    const detail = `in ${where} you may not: ${missing.join(", ")}\n${GRANT_ROLE}`;
    return [{ name: "rights", status: "problem", detail }];
  }
  const rights: Finding = { name: "rights", status: "ok", detail: `all that pitwall needs, in ${where}` };

  const reaches = (labels: Labels): Promise<boolean> => tryPod(cluster, settings, spec, labels);
  try {
    const sandbox = await reaches(SANDBOX_LABEL);
    const network = networkFinding({ sandbox, other: sandbox || (await reaches({})) });
    return [rights, { name: "pod", status: "ok", detail: "a trial pod started and answered" }, network];
  } catch (error) {
    return [rights, { name: "pod", status: "problem", detail: (error as Error).message }];
  }
}

/** Judges by which pods reach the cluster's API service: a sandbox, and another that the policy does not select. */
export function networkFinding({ sandbox, other }: { sandbox: boolean; other: boolean }): Finding {
  const name = "network";
  if (sandbox) {
    const detail =
      "open: a sandbox reached the cluster's API service, so agents can get round the proxy\nApply pitwall's manifests/network-policy.yaml. If it is there, the cluster's network plugin does not enforce it.";
    return { name, status: "note", detail };
  }
  if (other) {
    const detail =
      "the policy is enforced: a sandbox cannot reach the cluster's API service, and another pod can";
    return { name, status: "ok", detail };
  }
  const detail =
    "a sandbox cannot reach the cluster's API service, but nor can another pod, so this does not prove the policy";
  return { name, status: "note", detail };
}

/** Returns whether the pod reached the API service. */
async function tryPod(
  cluster: Cluster,
  settings: KubernetesSettings,
  spec: SandboxSpec,
  labels: Labels,
): Promise<boolean> {
  let holdUp = "";
  const signal = AbortSignal.timeout(TRIAL_SECONDS * 1000);
  // Under an id of its own, so that a running engine does not take it for a leftover.
  const site = { cluster, settings: { ...settings, abandonSeconds: TRIAL_SECONDS }, engine: randomName() };
  let started: Promise<Enclosure> | undefined;
  const answer = new Promise<boolean>((onNetwork, reject) => {
    const onHeld = (reason: string | null): void => void (holdUp = reason ?? "");
    const onLost = (reason: string): void => reject(new SandboxError(reason));
    const options = { signal, onProgress: () => undefined, onHeld, onLost, onNetwork };
    started = startPod(site, { ...spec, disposable: true }, options, labels);
    started.catch(reject);
  });
  try {
    return await unlessAborted(answer, signal);
  } catch (error) {
    throw signal.aborted ? new SandboxError(`No pod answered within ${TRIAL_SECONDS} s. ${holdUp}`) : error;
  } finally {
    await started?.then(
      (enclosure) => enclosure.stop(),
      () => undefined,
    );
  }
}
