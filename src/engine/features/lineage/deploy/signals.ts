import { hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { Params, Results } from "../../../../protocol/commands.ts";
import type { LogRecord } from "../../../../protocol/commands/lineage.ts";
import { getOrCompute } from "../../../base/maps.ts";
import { maskLog } from "../../../services/secrets/in-logs.ts";
import type { Secrets } from "../../../services/secrets/secrets.ts";
import { findCommit } from "../attribution/objects.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import type { Row } from "../warehouse/tables.ts";
import { type DeploymentRow, deploymentsOf, matchesVersion } from "./deployments.ts";
import { FrameTracer, locationsIn } from "./frames.ts";

type Signal = Row<"signals">;

const SIGNALS_PER_PAGE = 500;

/** Stores the entries that are new, each with its deployment if that is known. One that is read again may join now. */
export async function addSignals(
  scope: Scope,
  { records, environment, release }: Params<"deploy.logs">,
  now: string,
  secrets: Secrets,
): Promise<Results["deploy.logs"]> {
  const { local } = scope.records;
  const repository = await scope.repository;
  const fresh: Signal[] = [];
  const waiting: Signal[] = [];
  for (const record of records) {
    const origin = {
      environment: record.environment ?? environment ?? null,
      version: record.version ?? release ?? null,
    };
    // Two environments or releases can log the very same line.
    const twin = local.get("signals", record.id);
    const id = twin && contradicts(twin, origin) ? `${record.id} ${JSON.stringify(origin)}` : record.id;
    const known = id === record.id ? twin : local.get("signals", id);
    if (!known) {
      const error = ["error", "fatal"].includes(record.level) ? errorId(record) : null;
      const at = record.at ?? now;
      fresh.push({ ...record, ...origin, id, at, error, repository, deployment: null, session: null });
    } else if (known.deployment === null) {
      waiting.push({
        ...known,
        repository,
        environment: known.environment ?? origin.environment,
        version: known.version ?? origin.version,
      });
    }
  }
  const signals = await joined(scope, [...(await maskLog(fresh, secrets)), ...waiting]);
  local.put("signals", signals);
  return {
    added: fresh.length,
    joined: signals.filter(({ deployment }) => deployment !== null).length,
    errors: fresh.filter(({ error }) => error !== null).length,
  };
}

function contradicts(known: Signal, origin: Pick<Signal, "environment" | "version">): boolean {
  return (["environment", "version"] as const).some(
    (field) => known[field] !== null && origin[field] !== null && known[field] !== origin[field],
  );
}

/** Logs may arrive before their deployment is recorded, here or by CI in the team's warehouse. */
export async function joinEarlierSignals(scope: Scope, deployments: DeploymentRow[]): Promise<void> {
  const { local } = scope.records;
  const repository = await scope.repository;
  const origins = local.all<{ version: string; environment: string | null }>(
    "SELECT DISTINCT version, environment FROM signals WHERE deployment IS NULL AND repository = ? AND version IS NOT NULL",
    repository,
  );
  for (const origin of origins.filter((one) => deployments.some((deployment) => fits(deployment, one)))) {
    const ids = local.all<{ id: string }>(
      "SELECT id FROM signals WHERE deployment IS NULL AND repository = ? AND version = ? AND environment IS ?",
      ...[repository, origin.version, origin.environment],
    );
    while (ids.length > 0) {
      const page = ids.splice(-SIGNALS_PER_PAGE).flatMap(({ id }) => local.get("signals", id) ?? []);
      local.put("signals", await joined(scope, page));
      // Agents run on this thread too.
      await setImmediate();
    }
  }
}

/** One id for all occurrences of an error: by where it was thrown, or else by its words without their numbers. */
function errorId({ message, stack, service }: LogRecord): string {
  const places = locationsIn(stack ?? message).slice(0, 3);
  const words = message.replace(/\b[\w-]*\d[\w-]*/g, "0");
  const key = JSON.stringify([service, places, places.length > 0 ? words.split(/[:\n]/)[0] : words]);
  return `e${hash("sha256", key).slice(0, 9)}`;
}

async function joined(scope: Scope, signals: Signal[]): Promise<Signal[]> {
  const deployments = signals.length > 0 ? await deploymentsOf(scope) : [];
  const candidates = new Map<string, DeploymentRow[]>();
  const tracers = new Map<string, FrameTracer | null>();
  const result: Signal[] = [];
  for (const signal of signals) {
    const key = JSON.stringify([signal.version, signal.environment]);
    const fitting = getOrCompute(candidates, key, () => deployments.filter((one) => fits(one, signal)));
    // A deployment is often recorded a little after it began to log.
    const deployment =
      fitting.find(({ at }) => at <= signal.at) ?? (signal.version ? fitting.at(-1) : undefined);
    let session: string | null = null;
    if (deployment && signal.error) {
      const commit = deployment.commit_id;
      if (!tracers.has(commit))
        tracers.set(commit, (await findCommit(scope.git, commit)) ? new FrameTracer(scope, commit) : null);
      const frames = await tracers.get(commit)?.framesOf(signal.stack ?? signal.message);
      session = frames?.[0]?.author?.session ?? null;
    }
    result.push({ ...signal, deployment: deployment?.id ?? null, session });
  }
  return result;
}

/** Without a version, an entry belongs to whatever its environment ran at the time. */
function fits(
  deployment: DeploymentRow,
  { version, environment }: Pick<Signal, "version" | "environment">,
): boolean {
  // Logs often say "prod" for "production".
  const [short = "", long = ""] = [environment ?? "", deployment.environment]
    .map((name) => name.toLowerCase())
    .sort((a, b) => a.length - b.length);
  if (environment !== null && !(long.startsWith(short) && /^[a-z]*$/.test(long.slice(short.length))))
    return false;
  return version === null ? environment !== null : matchesVersion(deployment, version);
}
