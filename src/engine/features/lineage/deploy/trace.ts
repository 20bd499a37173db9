import type { Author, Trace, TracedError } from "../../../../protocol/commands/lineage.ts";
import { Failure, messageOf, UsageError } from "../../../../protocol/failure.ts";
import { shortId } from "../../../../protocol/present/lineage.ts";
import { headline } from "../../../../protocol/text.ts";
import { maskLog } from "../../../services/secrets/in-logs.ts";
import { findCommit, readCommits } from "../attribution/objects.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import type { Row } from "../warehouse/tables.ts";
import { attributeCommit, authorsOf, unattributedFiles } from "../why.ts";
import {
  type DeploymentRow,
  deploymentsOf,
  deploymentView,
  IMAGE_NAME,
  labelledCommit,
  matchesVersion,
  type ReadImage,
} from "./deployments.ts";
import { FrameTracer, locationsIn } from "./frames.ts";
import { joinEarlierSignals } from "./signals.ts";

const MAX_ERRORS = 10;

/** When there is no earlier deployment or tag, and when there is one. */
const MAX_COMMITS = { latest: 30, since: 300 };

export interface TraceOptions {
  /** Where a stack trace is read when nothing says which version threw it. */
  head: string;
  /** Null for an agent, which may only name what has been deployed. */
  readImage: ReadImage | null;
}

interface Target {
  kind: Trace["kind"];
  commit: string;
  deployment: DeploymentRow | null;
  errors: Omit<TracedError, "frames">[];
}

interface NamedError {
  found: Target["errors"][number];
  deployment?: DeploymentRow;
}

/** From something that runs, or broke, back to commits, sessions and agent versions. */
export async function trace(
  scope: Scope,
  ref: string,
  at: string | undefined,
  options: TraceOptions,
): Promise<Trace> {
  const { git, records } = scope;
  const deployments = await deploymentsOf(scope);
  await joinEarlierSignals(scope, deployments);
  const { kind, commit, deployment, ...target } = await targetOf(scope, deployments, ref.trim(), at, options);
  if (!(await findCommit(git, commit)))
    throw new Failure(`That runs commit ${shortId(commit)}, which this clone does not have. Fetch it.`);

  const tracer = new FrameTracer(scope, commit);
  const errors: TracedError[] = [];
  // A pasted stack trace is not masked yet, and nor is what an earlier release stored.
  for (const error of await maskLog(target.errors))
    errors.push({ ...error, frames: await tracer.framesOf(error.stack ?? error.message) });
  const history =
    kind === "error"
      ? { since: null, commits: [], truncated: false }
      : await historyOf(scope, commit, deployment, deployments);
  const authors = new Map<string, Author>();
  for (const { task, taskUid, title, session, agent, agentVersion } of [
    ...errors.flatMap(({ frames }) => frames.flatMap(({ author }) => author ?? [])),
    ...history.commits.flatMap((one) => one.authors),
  ])
    authors.set(session, { task, taskUid, title, session, agent, agentVersion });
  return {
    ...{ kind, commit, deployment: deployment && deploymentView(deployment), ...history, errors },
    ...{ authors: [...authors.values()], notices: records.notices },
  };
}

/** The commits that are new in a deployment, or in a revision since the tag before it, each with its authors. */
export async function historyOf(
  scope: Scope,
  commit: string,
  deployment: DeploymentRow | null,
  deployments: DeploymentRow[],
): Promise<Pick<Trace, "since" | "commits" | "truncated">> {
  const { git, records } = scope;
  const earlier =
    deployment &&
    deployments.find(
      ({ environment, at, commit_id }) =>
        environment === deployment.environment && at < deployment.at && commit_id !== commit,
    );
  const name = deployment
    ? earlier?.commit_id
    : await git.ask(["describe", "--tags", "--abbrev=0", `${commit}^`]);
  const from = name ? await findCommit(git, name) : null;
  const limit = from ? MAX_COMMITS.since : MAX_COMMITS.latest;
  const range = [commit, ...(from ? [`^${from}`] : [])];
  const ids = (await git.run(["rev-list", `--max-count=${limit + 1}`, ...range])).split("\n").filter(Boolean);

  const commits: Trace["commits"] = [];
  for (const found of await readCommits(git, ids.slice(0, limit))) {
    // A person's merge brings in commits that are listed themselves.
    if (found.parents.length > 1 && found.claims.length === 0) continue;
    const { shares, skipped } = await attributeCommit(scope, found);
    const authors = await authorsOf(records, found, shares);
    const unattributed = unattributedFiles(skipped);
    commits.push({ commit: found.id, subject: found.subject, authors, unattributed });
  }
  if (deployment) {
    const { id } = deployment;
    const rows = commits.map((one) => ({ id: `${id}:${one.commit}`, deployment: id, commit_id: one.commit }));
    records.local.put("deployed_commits", rows);
  }
  const since = from && (earlier ? `${earlier.id} (${shortId(from)})` : name);
  return { since: since ?? null, commits, truncated: ids.length > limit };
}

async function targetOf(
  scope: Scope,
  deployments: DeploymentRow[],
  ref: string,
  at: string | undefined,
  options: TraceOptions,
): Promise<Target> {
  const { records } = scope;
  const error = (await errorNamed(scope, deployments, ref)) ?? stackIn(ref, deployments);
  if (!error) {
    const version = await versionNamed(scope, deployments, ref, options);
    const errors = version.deployment ? await errorsOf(scope, version.deployment) : [];
    return { ...version, errors };
  }
  const named = at === undefined ? null : await versionNamed(scope, deployments, at, options);
  const deployment = named ? named.deployment : (error.deployment ?? deployments[0] ?? null);
  const commit = named?.commit ?? deployment?.commit_id ?? (await findCommit(scope.git, options.head));
  if (!commit) throw new UsageError("This repository has no commit yet.");
  if (!named && !error.deployment) {
    const assumed = deployment ? "the latest deployment" : "the current commit";
    records.notices.push(
      `Lines are read as in ${assumed}. If another version threw this, name it with --at.`,
    );
  }
  return { kind: "error", commit, deployment, errors: [error.found] };
}

async function errorNamed(
  scope: Scope,
  deployments: DeploymentRow[],
  id: string,
): Promise<NamedError | null> {
  if (!/^e[0-9a-f]{9}$/.test(id)) return null;
  const repository = await scope.repository;
  const deploymentOf = (signal: Row<"signals">): DeploymentRow | undefined =>
    deployments.find((one) => one.id === signal.deployment);
  const latest = await scope.records.where("signals", "error = ? ORDER BY at DESC LIMIT 100", id);
  const signal = latest.find(deploymentOf) ?? latest.find((one) => one.repository === repository);
  if (!signal) return null;
  const [counted] = await scope.records.counts(
    "SELECT error AS id, count(*) AS count FROM signals WHERE error = ? GROUP BY error",
    id,
  );
  const { message, stack } = signal;
  return { found: { id, message, stack, count: counted?.count ?? 1 }, deployment: deploymentOf(signal) };
}

/** `shop.example:5000/api:1` reads like a frame, so a single word is one only if it ends like a frame too. */
function stackIn(ref: string, deployments: DeploymentRow[]): NamedError | null {
  if (deployments.some((deployment) => isNamed(deployment, ref))) return null;
  if (!/\s/.test(ref) && !/\.[a-z]\w*:\d+(:\d+)?$/i.test(ref)) return null;
  if (locationsIn(ref).length === 0 && !ref.includes("\n")) return null;
  const lines = ref.split(/\r?\n/);
  const message = (lines[0]?.startsWith("Traceback") ? lines.at(-1) : lines[0]) ?? "";
  return { found: { id: null, message, stack: ref, count: 1 } };
}

function isNamed(deployment: DeploymentRow, name: string): boolean {
  return name === deployment.id || name === deployment.environment || name === deployment.image;
}

async function versionNamed(
  scope: Scope,
  deployments: DeploymentRow[],
  name: string,
  { readImage }: TraceOptions,
): Promise<Omit<Target, "errors">> {
  const deployment =
    deployments.find((one) => isNamed(one, name)) ?? deployments.find((one) => matchesVersion(one, name));
  if (deployment) return { kind: "deployment", commit: deployment.commit_id, deployment };
  const deployedAs = (commit: string): DeploymentRow | null =>
    deployments.find(({ commit_id }) => commit_id === commit) ?? null;
  const environments = [...new Set(deployments.map(({ environment }) => environment))];
  const hint =
    environments.length > 0
      ? `The environments are: ${environments.join(", ")}.`
      : "No deployment is recorded.";
  const unknown = `"${headline(name, 80)}" is no deployment, error${readImage ? ", tag, commit, IMAGE:TAG" : ""} or stack trace. ${hint}`;
  if (!readImage) throw new UsageError(unknown);

  const revision = await findCommit(scope.git, name);
  if (revision) return { kind: "revision", commit: revision, deployment: deployedAs(revision) };
  // Do not call Docker for a mistyped environment.
  if (!IMAGE_NAME.test(name) || !/[:/@]/.test(name)) throw new UsageError(unknown);
  const label = await readImage(name).catch((error: unknown) => {
    throw new UsageError(`${unknown} As an image: ${messageOf(error)}`);
  });
  const commit = await labelledCommit(scope, name, label.revision);
  return { kind: "image", commit, deployment: deployedAs(commit) };
}

async function errorsOf({ records }: Scope, deployment: DeploymentRow): Promise<Target["errors"]> {
  const groups = await records.counts<{ id: string; sample: string; count: number }>(
    `SELECT error AS id, min(id) AS sample, count(*) AS count FROM signals
     WHERE deployment = ? AND error IS NOT NULL GROUP BY error ORDER BY count(*) DESC, error LIMIT ${MAX_ERRORS}`,
    deployment.id,
  );
  const errors: Target["errors"] = [];
  for (const { id, sample, count } of groups.slice(0, MAX_ERRORS)) {
    const { message = "", stack = null } = (await records.get("signals", sample)) ?? {};
    errors.push({ id, message, stack, count });
  }
  return errors;
}
