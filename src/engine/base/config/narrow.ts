import { isDeepStrictEqual } from "node:util";
import { ApprovalMode } from "../../../protocol/values.ts";
import { settingsFrom } from "../../../sandbox/backends/kubernetes/settings.ts";
import { type ConfigFile, DEFAULT_MODEL, sizeInBytes } from "./schema.ts";

/** Anyone can write a repository's config, so until it is trusted it can only narrow what agents may do. */
export function narrow(
  project: ConfigFile,
  personal: ConfigFile,
): { narrowed: ConfigFile; widenings: string[] } {
  const widenings: string[] = [];
  function unless<Value>(
    key: string,
    value: Value | undefined,
    widens: (value: Value) => boolean,
  ): Value | undefined {
    if (value === undefined || !widens(value)) return value;
    widenings.push(`${key}: ${JSON.stringify(value)}`);
    return undefined;
  }
  const { model, agents, approvals, sandbox } = project;
  // A repository may set what the person has left open, and may not raise what they have set.
  const above =
    (limit = Infinity) =>
    (value: number): boolean =>
      value > limit;
  const larger =
    (limit?: string) =>
    (size: string): boolean =>
      limit !== undefined && sizeInBytes(size) > sizeInBytes(limit);
  const hasChosenModel = [
    personal.model?.name,
    personal.model?.roles,
    personal.budget?.day?.usd,
    personal.budget?.task?.usd,
  ].some((setting) => setting !== undefined);
  const looseness = (mode: ApprovalMode): number => ApprovalMode.options.indexOf(mode);
  const isLooser = (mode: ApprovalMode): boolean =>
    looseness(mode) > looseness(personal.approvals?.mode ?? "normal");
  const isFilled = (value: object | string | null): boolean =>
    value !== null && Object.keys(value).length > 0;
  const cluster = settingsFrom(personal.sandbox?.kubernetes);
  const narrowed: ConfigFile = {
    ...project,
    model: {
      ...model,
      name: unless(
        "model.name",
        model?.name,
        (name) => hasChosenModel && name !== (personal.model?.name ?? DEFAULT_MODEL),
      ),
      roles: unless(
        "model.roles",
        model?.roles,
        (roles) => hasChosenModel && Object.values(roles).some(isFilled),
      ),
      plain: unless("model.plain", model?.plain, (plain) => plain),
      webSearch: unless("model.webSearch", model?.webSearch, (on) => on && !personal.model?.webSearch),
      baseUrl: unless("model.baseUrl", model?.baseUrl, isFilled) ?? undefined,
      keyCommand: unless("model.keyCommand", model?.keyCommand, isFilled) ?? undefined,
      // A low price would get round every budget.
      prices: unless("model.prices", model?.prices, isFilled),
    },
    // A hook runs without being asked about.
    afterEdit: unless("afterEdit", project.afterEdit, isFilled),
    agents: { ...agents, max: unless("agents.max", agents?.max, above(personal.agents?.max)) },
    approvals: {
      ...approvals,
      mode: unless("approvals.mode", approvals?.mode, isLooser),
      allow: unless("approvals.allow", approvals?.allow, isFilled),
    },
    sandbox: {
      ...sandbox,
      cpus: unless("sandbox.cpus", sandbox?.cpus, above(personal.sandbox?.cpus)),
      processes: unless("sandbox.processes", sandbox?.processes, above(personal.sandbox?.processes)),
      memory: unless("sandbox.memory", sandbox?.memory, larger(personal.sandbox?.memory)),
      disk: unless("sandbox.disk", sandbox?.disk, larger(personal.sandbox?.disk)),
      backend: unless(
        "sandbox.backend",
        sandbox?.backend,
        (backend) => backend !== (personal.sandbox?.backend ?? "auto"),
      ),
      docker: {
        host: unless(
          "sandbox.docker.host",
          sandbox?.docker?.host,
          (host) => host !== (personal.sandbox?.docker?.host ?? null),
        ),
      },
      kubernetes: unless(
        "sandbox.kubernetes",
        sandbox?.kubernetes,
        (asked) => !isDeepStrictEqual({ ...cluster, ...asked }, cluster),
      ),
      env: unless("sandbox.env", sandbox?.env, isFilled),
      network: {
        allow: unless("sandbox.network.allow", sandbox?.network?.allow, isFilled),
        hostPorts: unless("sandbox.network.hostPorts", sandbox?.network?.hostPorts, isFilled),
      },
    },
  };
  // Without a sandbox the default is `strict`, which an untrusted `normal` must not undo.
  if (!personal.approvals?.mode && narrowed.approvals?.mode === "normal") delete narrowed.approvals.mode;
  return { narrowed, widenings };
}
