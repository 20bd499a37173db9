import type { Backend, BackendName, Host, Probe, Unusable } from "./backend.ts";
import { probeBubblewrap } from "./backends/bubblewrap.ts";
import { probeDocker } from "./backends/docker.ts";
import { noSandbox } from "./backends/none.ts";
import { withLeases } from "./leases.ts";
import { SandboxError } from "./sandbox.ts";

export interface BackendReport {
  name: "docker" | "bubblewrap";
  ok: boolean;
  detail: string;
  fix: string | null;
}

/** In order of preference. */
const ISOLATING = ["docker", "bubblewrap"] as const;

const probes: Record<BackendReport["name"], (host: Host) => Promise<Probe>> = {
  docker: probeDocker,
  bubblewrap: probeBubblewrap,
};

const WITHOUT_SANDBOX =
  "Or set PITWALL_SANDBOX=none to run commands directly on this machine, with strict approvals.";

/** `auto` never gives `none`: only a person can choose to go without a sandbox. */
export async function chooseBackend(choice: BackendName | "auto", host: Host): Promise<Backend> {
  if (choice === "none") return withLeases(noSandbox(host), host);

  const reasons: string[] = [];
  for (const name of choice === "auto" ? ISOLATING : [choice]) {
    const probe = await probes[name](host);
    if ("backend" in probe) return withLeases(probe.backend, host);
    reasons.push(explain(name, probe));
  }
  const lines =
    choice === "auto"
      ? ["No sandbox is available.", ...reasons, WITHOUT_SANDBOX]
      : ["The chosen sandbox is not available.", ...reasons];
  throw new SandboxError(lines.join("\n"));
}

export function probeBackends(host: Host): Promise<BackendReport[]> {
  return Promise.all(
    ISOLATING.map(async (name) => {
      const probe = await probes[name](host);
      return { name, ok: "backend" in probe, detail: probe.detail, fix: "fix" in probe ? probe.fix : null };
    }),
  );
}

function explain(name: string, { detail, fix }: Unusable): string {
  return `  ${name}: ${detail}\n${fix.replace(/^/gm, "    ")}`;
}
