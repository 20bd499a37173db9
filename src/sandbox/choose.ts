import type { Backend, Host, Probe, Unusable } from "./backend.ts";
import { withLeases } from "./leases.ts";
import { BACKENDS } from "./registry.ts";
import { SandboxError } from "./sandbox.ts";

export interface BackendReport {
  name: string;
  ok: boolean;
  detail: string;
  fix: string | null;
}

const AUTOMATIC = Object.keys(BACKENDS).filter((name) => BACKENDS[name]?.automatic);

const WITHOUT_SANDBOX =
  "Or set PITWALL_SANDBOX=none to run commands directly on this machine, with strict approvals.";

/** `auto` never gives `none` or a cluster: only a person can choose those. */
export async function chooseBackend(choice: string, host: Host): Promise<Backend> {
  const reasons: string[] = [];
  for (const name of choice === "auto" ? AUTOMATIC : [choice]) {
    const probe = await probeOf(name, host);
    if ("backend" in probe) return withLeases(probe.backend, host);
    reasons.push(explain(name, probe));
  }
  const lines =
    choice === "auto"
      ? ["No sandbox is available.", ...reasons, WITHOUT_SANDBOX]
      : ["The chosen sandbox is not available.", ...reasons];
  throw new SandboxError(lines.join("\n"));
}

/** The backends that `auto` chooses from. */
export function probeBackends(host: Host): Promise<BackendReport[]> {
  return Promise.all(
    AUTOMATIC.map(async (name) => {
      const probe = await probeOf(name, host);
      return { name, ok: "backend" in probe, detail: probe.detail, fix: "fix" in probe ? probe.fix : null };
    }),
  );
}

async function probeOf(name: string, host: Host): Promise<Probe> {
  const unknown = { detail: "this version of pitwall has no such backend", fix: "Choose another." };
  return (await BACKENDS[name]?.probe(host)) ?? unknown;
}

function explain(name: string, { detail, fix }: Unusable): string {
  return `  ${name}: ${detail}\n${fix.replace(/^/gm, "    ")}`;
}
