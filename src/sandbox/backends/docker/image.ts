import { createInterface } from "node:readline";
import { z } from "zod";
import type { Host, StartOptions } from "../../backend.ts";
import { SandboxError } from "../../sandbox.ts";
import type { ImageSource } from "../../spec.ts";
import { unlessAborted } from "../../waiting.ts";
import { answered, type DockerEngine, isCut, reasonOf, unlessMissing } from "./client.ts";
import { plainLines } from "./exec.ts";
import { type BundledImage, bundledImage, projectRecipe, type Recipe } from "./recipe.ts";

type Report = (line: string) => void;

const progressEvent = z.object({
  stream: z.string().optional(),
  status: z.string().optional(),
  id: z.string().optional(),
  error: z.string().optional(),
});

const LINES_IN_ERROR = 5;
const FALLBACK_BASE = "debian:bookworm-slim";

/** Builds and pulls under way, shared by the sandboxes that wait for the same image. */
const fetches = new Map<string, { done: Promise<void>; listeners: Set<Report> }>();
/** Bases that could not be pulled. Only the next engine tries again, since failing can take a while. */
const unpullable = new Set<string>();

/** Pulls or builds an image, unless the engine has it. Returns its name. */
export async function ensureImage(
  engine: DockerEngine,
  host: Host,
  source: ImageSource,
  options: StartOptions,
): Promise<string> {
  if (source.kind === "named") return ensurePulled(engine, source.name, options);
  let recipe: Recipe;
  if (source.kind === "dockerfile") recipe = await projectRecipe(source);
  else {
    const bundled = await bundledImage(source);
    recipe = bundled.on(host.env.PITWALL_BASE_IMAGE || (await reachableBase(engine, bundled, options)));
  }
  return share(engine, recipe.tag, options, (report) => build(engine, recipe, report));
}

async function reachableBase(
  engine: DockerEngine,
  image: BundledImage,
  options: StartOptions,
): Promise<string> {
  const { base } = image;
  const key = `${engine.address} ${base}`;
  if (await has(engine, image.on(base).tag)) return base;
  if (!unpullable.has(key)) {
    if (!(await has(engine, FALLBACK_BASE))) return base;
    if (await ensurePulled(engine, base, options).catch(() => options.signal?.throwIfAborted())) return base;
    unpullable.add(key);
  }
  options.onProgress(`${base} could not be pulled, so the image is built on ${FALLBACK_BASE} instead.`);
  return FALLBACK_BASE;
}

async function has({ docker }: DockerEngine, image: string): Promise<boolean> {
  return (await answered(docker.getImage(image).inspect()).catch(unlessMissing)) !== null;
}

function ensurePulled(engine: DockerEngine, image: string, options: StartOptions): Promise<string> {
  return share(engine, image, options, (report) => pull(engine, image, report));
}

/** Aborting ends only this wait: the image is still worth having. */
async function share(
  engine: DockerEngine,
  image: string,
  { onProgress, signal }: StartOptions,
  fetch: (report: Report) => Promise<void>,
): Promise<string> {
  const key = `${engine.address} ${image}`;
  let shared = fetches.get(key);
  if (!shared) {
    const listeners = new Set<Report>();
    const done = has(engine, image)
      .then((found) => (found ? undefined : fetch((line) => listeners.forEach((listener) => listener(line)))))
      .finally(() => fetches.delete(key));
    fetches.set(key, (shared = { done, listeners }));
  }
  const listener: Report = (line) => onProgress(line);
  shared.listeners.add(listener);
  try {
    await unlessAborted(shared.done, signal);
    return image;
  } finally {
    shared.listeners.delete(listener);
  }
}

async function pull({ docker }: DockerEngine, image: string, report: Report): Promise<void> {
  report(`Pulling ${image}`);
  try {
    await follow(await docker.pull(image), report);
  } catch (error) {
    if (isCut(error)) throw error;
    throw new SandboxError(
      `The image ${image} is not on this Docker engine and could not be pulled: ${reasonOf(error)}\n` +
        `Check its name, or fetch it with \`docker pull\` if its registry needs a login.`,
    );
  }
}

async function build({ docker }: DockerEngine, recipe: Recipe, report: Report): Promise<void> {
  report(`Building the sandbox image ${recipe.tag}. This happens once.`);
  let lastLines: string[] = [];
  try {
    const hasBridge = (await docker.listNetworks()).some(
      ({ Name }) => Name === "bridge" || Name === "podman",
    );
    const progress = await docker.buildImage(recipe.context(), {
      ...recipe.options,
      t: recipe.tag,
      forcerm: true,
      ...(hasBridge ? {} : { networkmode: "host" }),
    });
    await follow(progress, (line) => {
      lastLines = [...lastLines, `  ${line}\n`].slice(-LINES_IN_ERROR);
      report(line);
    });
  } catch (error) {
    if (isCut(error)) throw error;
    throw new SandboxError(
      `The sandbox image could not be built: ${reasonOf(error)}\n${lastLines.join("")}${recipe.advice}`,
    );
  }
}

async function follow(progress: NodeJS.ReadableStream, report: Report): Promise<void> {
  let previous = "";
  for await (const json of createInterface({ input: progress })) {
    if (!json) continue;
    const { stream, status, id, error } = progressEvent.parse(JSON.parse(json));
    if (error) throw new Error(error);
    for (const line of plainLines(stream ?? [id, status].filter(Boolean).join(": "))) {
      if (line !== previous) report(line);
      previous = line;
    }
  }
}
