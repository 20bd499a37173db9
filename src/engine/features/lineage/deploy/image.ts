import { z } from "zod";
import { hostEnv } from "../../../../protocol/environment.ts";
import { Failure } from "../../../../protocol/failure.ts";
import {
  answered,
  connectToDocker,
  reasonOf,
  unlessMissing,
} from "../../../../sandbox/backends/docker/client.ts";
import { hostOf } from "../../../workspace/sandboxes.ts";

const REVISION = "org.opencontainers.image.revision";
const OLDER_REVISION = "org.label-schema.vcs-ref";
const VERSION = "org.opencontainers.image.version";

const Labels = z.record(z.string(), z.string()).nullish();
const Inspection = z.object({
  Config: z.object({ Labels }).nullish(),
  Descriptor: z.object({ annotations: Labels }).nullish(),
});

export const IMAGE_NAME = /^[a-z0-9][\w.:/@-]*$/i;

export type ReadImage = (image: string) => Promise<{ revision: string; release: string | null }>;

/** Reads an image's OCI labels from the caller's Docker engine. */
export function imageReader(stateFolder: string, env: Record<string, string>): ReadImage {
  return async (image) => {
    if (!IMAGE_NAME.test(image) || image.includes(".."))
      throw new Failure("usage", `"${image}" is not the name of an image.`);
    const engine = await connectToDocker(hostOf(stateFolder, { hostEnv: hostEnv(env), workspaces: "auto" }));
    if ("fix" in engine) throw new Failure("failed", `Cannot read ${image}: ${engine.detail}. ${engine.fix}`);
    const found = await answered(engine.docker.getImage(image).inspect())
      .catch(unlessMissing)
      .catch((error: unknown) => {
        throw new Failure("failed", `Docker cannot read ${image}: ${reasonOf(error)}.`);
      });
    if (!found) throw new Failure("usage", `Docker has no image ${image}. Pull it first.`);
    const { Config, Descriptor } = Inspection.parse(found);
    const labels = { ...Descriptor?.annotations, ...Config?.Labels };
    const revision = labels[REVISION] || labels[OLDER_REVISION];
    if (revision) return { revision, release: labels[VERSION] || null };
    throw new Failure(
      "usage",
      `${image} does not say which commit it is. Build it with --label ${REVISION}=$(git rev-parse HEAD).`,
    );
  };
}

/** `1.4` for `registry:5000/shop:1.4`. */
export function tagOf(image: string | null): string | null {
  return /^[^@]*:([^:/@]+)(@.*)?$/.exec(image ?? "")?.[1] ?? null;
}
