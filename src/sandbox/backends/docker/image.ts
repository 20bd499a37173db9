import { packTar } from "modern-tar";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { listAssets, readAsset } from "../../../assets.ts";
import type { Host, ImageSource, StartOptions } from "../../backend.ts";
import { SandboxError } from "../../sandbox.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { withTimeout, type DockerEngine, isConnectionError, reasonOf, unlessMissing } from "./client.ts";
import { plainLines } from "./containers.ts";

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

type Report = (line: string) => void;

type Args = Record<string, string>;

/** How to build an image. The tag is a hash of all that goes into it, so a change builds a new one. */
interface Recipe {
  tag: string;
  context: () => Promise<Readable>;
  options: { buildargs: Args; dockerfile?: string; target?: string };
  /** What to try when the build fails. */
  advice: string;
}

interface BundledImage {
  /** What it is built on unless told otherwise. */
  base: string;
  on(base: string): Recipe;
}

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
  return fetchOnce(engine, recipe.tag, options, (report) => build(engine, recipe, report));
}

export async function bundledImage({ name, args }: ImageSource & { kind: "bundled" }): Promise<BundledImage> {
  const names = /^[\w-]+$/.test(name) ? await listAssets("sandbox-images", name).catch(() => []) : [];
  const files = names
    .sort()
    .map((file) => ({ name: file, content: readAsset("sandbox-images", name, file).toString() }));
  const dockerfile = files.find((file) => file.name === "Dockerfile")?.content;
  if (!dockerfile) throw new SandboxError(`pitwall has no image called ${JSON.stringify(name)}.`);

  const { BASE: givenBase, ...rest } = args;
  const ownBase = defaultBase(dockerfile, rest);
  return {
    base: givenBase ?? ownBase,
    on(base) {
      const inputs = [base === ownBase ? "" : base, ...files.map(({ content }) => content), ...sorted(rest)];
      return {
        tag: `pitwall-sandbox:${createHash("sha256").update(inputs.join("\0")).digest("hex").slice(0, 12)}`,
        context: () => tarOf(files),
        options: { buildargs: { ...rest, BASE: base } },
        advice:
          "Set PITWALL_BASE_IMAGE to a Debian image that you can reach, or PITWALL_IMAGE to any image with bash and git.",
      };
    },
  };
}

async function projectRecipe(source: ImageSource & { kind: "dockerfile" }): Promise<Recipe> {
  const { context, dockerfile, args, target } = source;
  const hash = createHash("sha256").update(JSON.stringify([dockerfile, target, sorted(args)]));
  try {
    for await (const chunk of createReadStream(context)) hash.update(chunk as Buffer);
  } catch (error) {
    throw new SandboxError(
      `The files to build ${dockerfile} from could not be read: ${(error as Error).message}`,
    );
  }
  return {
    tag: `pitwall-project:${hash.digest("hex").slice(0, 12)}`,
    context: () => Promise.resolve(createReadStream(context)),
    options: { buildargs: args, dockerfile, ...(target && { target }) },
    advice: `Mend ${dockerfile}. If it needs BuildKit or a login, build it with \`docker build\` and name the result in PITWALL_IMAGE.`,
  };
}

async function reachableBase(
  engine: DockerEngine,
  image: BundledImage,
  options: StartOptions,
): Promise<string> {
  const { base } = image;
  const key = `${engine.address} ${base}`;
  if (await hasImage(engine, image.on(base).tag)) return base;
  if (!unpullable.has(key)) {
    if (!(await hasImage(engine, FALLBACK_BASE))) return base;
    if (await ensurePulled(engine, base, options).catch(() => options.signal?.throwIfAborted())) return base;
    unpullable.add(key);
  }
  options.onProgress(`${base} could not be pulled, so the image is built on ${FALLBACK_BASE} instead.`);
  return FALLBACK_BASE;
}

async function hasImage({ docker }: DockerEngine, image: string): Promise<boolean> {
  return (await withTimeout(docker.getImage(image).inspect()).catch(unlessMissing)) !== null;
}

function ensurePulled(engine: DockerEngine, image: string, options: StartOptions): Promise<string> {
  return fetchOnce(engine, image, options, (report) => pull(engine, image, report));
}

/** Callers that need the same image share one pull or build. Aborting ends only the wait. */
async function fetchOnce(
  engine: DockerEngine,
  image: string,
  { onProgress, signal }: StartOptions,
  fetch: (report: Report) => Promise<void>,
): Promise<string> {
  const key = `${engine.address} ${image}`;
  let shared = fetches.get(key);
  if (!shared) {
    const listeners = new Set<Report>();
    const done = hasImage(engine, image)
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
    await followProgress(await docker.pull(image), report);
  } catch (error) {
    if (isConnectionError(error)) throw error;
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
    const progress = await docker.buildImage(await recipe.context(), {
      ...recipe.options,
      t: recipe.tag,
      forcerm: true,
      ...(hasBridge ? {} : { networkmode: "host" }),
    });
    await followProgress(progress, (line) => {
      lastLines = [...lastLines, `  ${line}\n`].slice(-LINES_IN_ERROR);
      report(line);
    });
  } catch (error) {
    if (isConnectionError(error)) throw error;
    throw new SandboxError(
      `The sandbox image could not be built: ${reasonOf(error)}\n${lastLines.join("")}${recipe.advice}`,
    );
  }
}

async function followProgress(progress: NodeJS.ReadableStream, report: Report): Promise<void> {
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

/** The value of `ARG BASE`, which may be made of the arguments before it. */
function defaultBase(dockerfile: string, args: Args): string {
  const values: Args = {};
  for (const [, name = "", value = ""] of dockerfile.matchAll(/^ARG (\w+)(?:="?([^"\s]*))?/gm)) {
    values[name] ??= args[name] ?? value.replace(/\$\{?(\w+)\}?/g, (_, used: string) => values[used] ?? "");
  }
  return values.BASE ?? "";
}

async function tarOf(files: { name: string; content: string }[]): Promise<Readable> {
  const entries = files.map(({ name, content }) => ({
    header: { name, size: Buffer.byteLength(content) },
    body: content,
  }));
  return Readable.from([Buffer.from(await packTar(entries))]);
}

function sorted(args: Args): string[] {
  return Object.entries(args)
    .map((pair) => pair.join("="))
    .sort();
}
