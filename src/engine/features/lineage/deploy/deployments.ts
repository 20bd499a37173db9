import { hash } from "node:crypto";
import { z } from "zod";
import type { Params } from "../../../../protocol/commands.ts";
import type { Deployment } from "../../../../protocol/commands/lineage.ts";
import { hostEnv } from "../../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../../protocol/failure.ts";
import {
  connectToDocker,
  reasonOf,
  unlessMissing,
  withTimeout,
} from "../../../../sandbox/backends/docker/client.ts";
import { hostOf } from "../../../workspace/sandboxes.ts";
import { commitNamed, findCommit } from "../attribution/objects.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import type { Row } from "../warehouse/tables.ts";

const MAX_DEPLOYMENTS = 2000;

const REVISION = "org.opencontainers.image.revision";
const OLDER_REVISION = "org.label-schema.vcs-ref";
const VERSION = "org.opencontainers.image.version";

export const IMAGE_NAME = /^[a-z0-9][\w.:/@-]*$/i;

export type DeploymentRow = Row<"deployments">;

const Labels = z.record(z.string(), z.string()).nullish();
const Inspection = z.object({
  Config: z.object({ Labels }).nullish(),
  Descriptor: z.object({ annotations: Labels }).nullish(),
});

export type ReadImage = (image: string) => Promise<{ revision: string; release: string | null }>;

/** Recording what an environment already runs changes nothing, so a CI job can be run again. */
export async function recordDeployment(
  scope: Scope,
  { environment, revision, image, release }: Params<"deploy.record">,
  { person, at, readImage }: { person: string; at: string; readImage: ReadImage },
): Promise<DeploymentRow> {
  const { git, records } = scope;
  const label = image !== undefined && revision === undefined ? await readImage(image) : null;
  const commit = label
    ? await labelledCommit(scope, image ?? "", label.revision)
    : await commitNamed(git, revision ?? "HEAD");
  const tags = (await git.run(["tag", "--points-at", commit])).split("\n").filter(Boolean);
  const facts = {
    ...{ environment, commit_id: commit, image: image ?? null },
    tag: tags.find((tag) => tag === revision) ?? tags.at(-1) ?? null,
    release: release ?? label?.release ?? null,
  };
  const current = (await deploymentsOf(scope)).find((known) => known.environment === environment);
  if (current && Object.entries(facts).every(([key, value]) => current[key as keyof typeof facts] === value))
    return current;
  const id = `d${hash("sha256", JSON.stringify([facts, at])).slice(0, 9)}`;
  const row = { id, ...facts, repository: await scope.repository, person, at };
  records.local.put("deployments", [row]);
  return row;
}

/** This repository's, the newest first. */
export async function deploymentsOf(scope: Scope): Promise<DeploymentRow[]> {
  const rows = await scope.records.all<DeploymentRow>(
    `SELECT * FROM deployments ORDER BY at DESC LIMIT ${MAX_DEPLOYMENTS}`,
  );
  const owned = new Map<string, boolean>();
  for (const { repository, commit_id } of rows)
    if (!owned.has(repository)) owned.set(repository, await scope.owns(repository, commit_id));
  return rows.filter(({ repository }) => owned.get(repository)).sort((a, b) => b.at.localeCompare(a.at));
}

export function deploymentView(row: DeploymentRow): Deployment {
  const { id, environment, commit_id: commit, tag, image, release, at } = row;
  return { id, environment, commit, tag, image, release, at };
}

/** Whether a version, as a log or a person writes it, names this deployment. */
export function matchesVersion({ commit_id, tag, image, release }: DeploymentRow, version: string): boolean {
  const bare = (name: string | null): string | undefined => name?.replace(/^v(?=\d)/, "");
  if ([release, tag, image, tagOf(image)].some((name) => bare(name) === bare(version))) return true;
  // Such as 1.4.0+3f2a1bc, sha-3f2a1bc or v1.4-2-g3f2a1bc.
  const commit = /(?:^|[-+.@:]g?)([0-9a-f]{7,64})$/i.exec(version)?.[1];
  return commit !== undefined && commit_id.startsWith(commit.toLowerCase());
}

export async function labelledCommit({ git }: Scope, image: string, revision: string): Promise<string> {
  const commit = await findCommit(git, revision);
  if (commit) return commit;
  throw new UsageError(
    `${image} says that it was built from ${revision}, which this repository does not have. Fetch it. A base image's label is inherited unless the build sets its own.`,
  );
}

/** Reads an image's OCI labels from the caller's Docker engine. */
export function imageReader(stateFolder: string, env: Record<string, string>): ReadImage {
  return async (image) => {
    if (!IMAGE_NAME.test(image) || image.includes(".."))
      throw new UsageError(`"${image}" is not the name of an image.`);
    const engine = await connectToDocker(hostOf(stateFolder, { hostEnv: hostEnv(env), workspaces: "auto" }));
    if ("fix" in engine) throw new Failure(`Cannot read ${image}: ${engine.detail}. ${engine.fix}`);
    const found = await withTimeout(engine.docker.getImage(image).inspect())
      .catch(unlessMissing)
      .catch((error: unknown) => {
        throw new Failure(`Docker cannot read ${image}: ${reasonOf(error)}.`);
      });
    if (!found) throw new UsageError(`Docker has no image ${image}. Pull it first.`);
    const { Config, Descriptor } = Inspection.parse(found);
    const labels = { ...Descriptor?.annotations, ...Config?.Labels };
    const revision = labels[REVISION] || labels[OLDER_REVISION];
    if (revision) return { revision, release: labels[VERSION] || null };
    throw new UsageError(
      `${image} does not say which commit it is. Build it with --label ${REVISION}=$(git rev-parse HEAD).`,
    );
  };
}

/** `1.4` for `registry:5000/shop:1.4`. */
export function tagOf(image: string | null): string | null {
  return /^[^@]*:([^:/@]+)(@.*)?$/.exec(image ?? "")?.[1] ?? null;
}
