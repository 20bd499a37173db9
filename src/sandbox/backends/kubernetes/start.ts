import type { Enclosure, StartOptions } from "../../backend.ts";
import { NEEDS_PULLABLE_IMAGE } from "../../registry.ts";
import { SandboxError } from "../../sandbox.ts";
import { checkServices } from "../../services.ts";
import type { SandboxSpec } from "../../spec.ts";
import { Claims } from "./claims.ts";
import type { Cluster } from "./cluster.ts";
import { awaitServices, enclose } from "./enclosure.ts";
import { type Labels, labelsOf, SANDBOX_LABEL } from "./names.ts";
import { awaitLeftovers, Pod, removeLeftovers } from "./pod.ts";
import { podFor } from "./pod-spec.ts";
import type { KubernetesSettings } from "./settings.ts";

/** Where one engine's pods go, and what they look like. */
export interface Site {
  cluster: Cluster;
  engine: string;
  settings: KubernetesSettings;
}

export async function startPod(
  { cluster, engine, settings }: Site,
  spec: SandboxSpec,
  options: StartOptions,
  policyLabels: Labels = SANDBOX_LABEL,
): Promise<Enclosure> {
  if (spec.image.kind !== "named") throw new SandboxError(NEEDS_PULLABLE_IMAGE);
  checkServices(spec.services);
  const labels = labelsOf(engine, spec.workspace);
  const claims = await new Claims(cluster, engine, settings).provide(spec, options);
  if (claims.workspace === null) await removeLeftovers(cluster, labels, options.signal);
  else await awaitLeftovers(cluster, labels, options);

  const pod = new Pod(cluster, spec.services);
  const plan = { name: pod.name, image: spec.image.name, labels: { ...labels, ...policyLabels }, claims };
  let enclosure: Enclosure | undefined;
  try {
    await pod.launch(podFor(spec, settings, plan), options);
    enclosure = enclose(pod, spec, settings.abandonSeconds, options);
    await awaitServices(pod, enclosure, spec.services, options);
    return enclosure;
  } catch (error) {
    await (enclosure?.stop() ?? pod.remove(false));
    throw error;
  }
}
