import { packTar } from "modern-tar";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { listAssets, readAsset } from "../../../assets.ts";
import type { Host, ImageSource, Platform, StartOptions } from "../../backend.ts";
import { SandboxError } from "../../sandbox.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { withTimeout, type DockerEngine, get, isConnectionError, reasonOf, unlessMissing } from "./client.ts";
import { fileIn, plainLines } from "./containers.ts";

const progressEvent = z.object({
  stream: z.string().optional(),
  status: z.string().optional(),
  id: z.string().optional(),
  error: z.string().optional(),
});

const imagePlatform = z.object({ Os: z.string(), Architecture: z.string(), Variant: z.string().optional() });

const LINES_IN_ERROR = 5;
const FALLBACK_BASE = "debian:bookworm-slim";
/** Older releases have left Debian's mirrors, and its archive lacks some of their security updates. */
const OLDEST_DEBIAN = 12;

const BASE_ADVICE =
  "Set PITWALL_BASE_IMAGE to a Debian image that you can reach, or PITWALL_IMAGE to any image with bash and git.";

/** How Docker, Docker on containerd and Podman say that a registry lacks a tag, or lacks it for a platform. */
const NO_SUCH_TAG = /manifest unknown|manifest for \S+ not found|:[\w.-]+: not found$/;
const NO_SUCH_PLATFORM =
  /no matching manifest|no match for platform|no image found in (manifest list|image index)/;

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

class PullFailure extends SandboxError {
  constructor(
    image: string,
    readonly reason: string,
    advice: string,
  ) {
    super(`The image ${image} is not on this Docker engine and could not be pulled: ${reason}\n${advice}`);
  }
}

/** Pulls or builds an image, unless the engine has it. Returns its name. */
export async function ensureImage(
  engine: DockerEngine,
  host: Host,
  source: ImageSource,
  options: StartOptions,
): Promise<string> {
  if (source.kind === "named") return ensurePulled(engine, source.name, options, source.platform);
  if (source.kind === "dockerfile") return ensureBuilt(engine, await projectRecipe(source), options);
  const image = await bundledImage(source);
  const { PITWALL_BASE_IMAGE: chosen } = host.env;
  if (chosen) return ensureBuilt(engine, image.on(chosen), options);

  const recipe = image.on(image.base);
  if (await hasImage(engine, recipe.tag)) return recipe.tag;
  if (!(await pullBase(engine, image.base, source, options))) {
    options.onProgress(
      `${image.base} could not be pulled, so the image is built on ${FALLBACK_BASE} instead.`,
    );
    return ensureBuilt(engine, image.on(FALLBACK_BASE), options);
  }
  if (await isOnOldDebian(engine, image.base)) {
    options.onProgress(
      `${image.base} is on a Debian without packages, so its toolchain moves to a newer one.`,
    );
    recipe.options.buildargs.BASE = await ensureBuilt(
      engine,
      await rebaseRecipe(engine, image.base),
      options,
    );
  }
  return ensureBuilt(engine, recipe, options);
}

/** The id of the image that `ensureImage` would give. Null if it would have to pull or build one. */
export async function findImage(
  engine: DockerEngine,
  host: Host,
  source: ImageSource,
): Promise<string | null> {
  for (const name of await namesOf(host, source)) {
    const found = await withTimeout(engine.docker.getImage(name).inspect().catch(unlessMissing));
    if (found) return found.Id;
  }
  return null;
}

async function namesOf({ env }: Host, source: ImageSource): Promise<string[]> {
  if (source.kind === "named") return [source.name];
  if (source.kind === "dockerfile") return [(await projectRecipe(source)).tag];
  const image = await bundledImage(source);
  const bases = env.PITWALL_BASE_IMAGE ? [env.PITWALL_BASE_IMAGE] : [image.base, FALLBACK_BASE];
  return bases.map((base) => image.on(base).tag);
}

export function platformName({ os, architecture, variant }: Platform): string {
  return [os, architecture, variant].filter(Boolean).join("/");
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
      // Another base stands in for the official images that tools are copied from too.
      const sources = base === ownBase ? [] : (dockerfile.match(/(?<=^ARG )\w+_IMAGE\b/gm) ?? []);
      return {
        tag: `pitwall-sandbox:${digestOf(inputs)}`,
        context: () => tarOf(files),
        options: {
          buildargs: { ...rest, ...Object.fromEntries(sources.map((arg) => [arg, base])), BASE: base },
        },
        advice: BASE_ADVICE,
      };
    },
  };
}

/** An image with the toolchain and the variables of `old`, on a Debian that has packages. */
async function rebaseRecipe({ docker }: DockerEngine, old: string): Promise<Recipe> {
  const { Id, Config } = await withTimeout(docker.getImage(old).inspect());
  // Docker answers null for none, whatever the types say.
  const variables = ((Config.Env as string[] | null) ?? []).map((pair) => {
    const [name = "", value = ""] = pair.split(/=(.*)/s);
    return `ENV ${name}="${value.replace(/["$\\]/g, "\\$&")}"\n`;
  });
  const content = readAsset("sandbox-images", "rebase", "Dockerfile").toString() + variables.join("");
  return {
    tag: `pitwall-rebased:${digestOf([Id, content])}`,
    context: () => tarOf([{ name: "Dockerfile", content }]),
    options: { buildargs: { OLD: old } },
    advice: BASE_ADVICE,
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

/** False when the image is to be built on FALLBACK_BASE. A version that does not exist has no such way out. */
async function pullBase(
  engine: DockerEngine,
  base: string,
  { name, args }: ImageSource & { kind: "bundled" },
  options: StartOptions,
): Promise<boolean> {
  const key = `${engine.address} ${base}`;
  if (unpullable.has(key)) return false;
  try {
    await ensurePulled(engine, base, options);
    return true;
  } catch (error) {
    if (!(error instanceof PullFailure)) throw error;
    const lacksPlatform = NO_SUCH_PLATFORM.test(error.reason);
    if (args.VERSION && (lacksPlatform || NO_SUCH_TAG.test(error.reason))) {
      throw new SandboxError(
        `There is no official image of ${name} ${args.VERSION}${lacksPlatform ? " for this processor" : ""} (${base}). ` +
          `Set sandbox.image to another version, as pitwall:${name}@VERSION, to pitwall:${name}, or to an image of your own.`,
      );
    }
    if (!(await hasImage(engine, FALLBACK_BASE))) throw new PullFailure(base, error.reason, BASE_ADVICE);
    unpullable.add(key);
    return false;
  }
}

/** A tag does not tell: python:3.9-slim is on Debian 13, and python:3.9.1-slim on Debian 10. */
async function isOnOldDebian({ docker }: DockerEngine, image: string): Promise<boolean> {
  const container = await withTimeout(
    docker.createContainer({ Image: image, Cmd: ["true"], HostConfig: { NetworkMode: "none" } }),
  );
  try {
    const file = await withTimeout(fileIn(container, "/etc/debian_version"));
    // Ubuntu, whose official images are of releases with long support, has a name here.
    return parseInt(Buffer.from(file?.data ?? []).toString()) < OLDEST_DEBIAN;
  } finally {
    await withTimeout(container.remove({ v: true }));
  }
}

async function hasImage({ docker }: DockerEngine, image: string, platform?: Platform): Promise<boolean> {
  // An engine that keeps several platforms under one name describes the one that is asked for.
  const answer = await get(docker, `/images/${image}/json`, platform && { platform }).catch(unlessMissing);
  if (!answer || !platform) return answer !== null;
  const found = imagePlatform.parse(answer);
  const { os, architecture, variant } = platform;
  const hasVariant = !variant || !found.Variant || found.Variant === variant;
  return found.Os === os && found.Architecture === architecture && hasVariant;
}

function ensurePulled(
  engine: DockerEngine,
  image: string,
  options: StartOptions,
  platform?: Platform,
): Promise<string> {
  return fetchOnce(engine, image, platform, options, (report) => pull(engine, image, platform, report));
}

function ensureBuilt(engine: DockerEngine, recipe: Recipe, options: StartOptions): Promise<string> {
  return fetchOnce(engine, recipe.tag, undefined, options, (report) => build(engine, recipe, report));
}

/** Callers that need the same image share one pull or build. Aborting ends only the wait. */
async function fetchOnce(
  engine: DockerEngine,
  image: string,
  platform: Platform | undefined,
  { onProgress, signal }: StartOptions,
  fetch: (report: Report) => Promise<void>,
): Promise<string> {
  const key = JSON.stringify([engine.address, image, platform]);
  let shared = fetches.get(key);
  if (!shared) {
    const listeners = new Set<Report>();
    const done = hasImage(engine, image, platform)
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

async function pull(
  { docker }: DockerEngine,
  image: string,
  platform: Platform | undefined,
  report: Report,
): Promise<void> {
  const wanted = platform ? `${image} for ${platformName(platform)}` : image;
  report(`Pulling ${wanted}`);
  try {
    await followProgress(
      await docker.pull(image, platform ? { platform: platformName(platform) } : {}),
      report,
    );
  } catch (error) {
    if (isConnectionError(error)) throw error;
    const reason = reasonOf(error);
    throw new PullFailure(
      wanted,
      reason,
      NO_SUCH_PLATFORM.test(reason)
        ? 'It is not made for that platform. A service can name another, such as "platform": "linux/amd64".'
        : "Check its name, or fetch it with `docker pull` if its registry needs a login.",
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

function digestOf(inputs: string[]): string {
  return createHash("sha256").update(inputs.join("\0")).digest("hex").slice(0, 12);
}

function sorted(args: Args): string[] {
  return Object.entries(args)
    .map((pair) => pair.join("="))
    .sort();
}
