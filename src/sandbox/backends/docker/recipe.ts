import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { listAssets, readAsset } from "../../../assets.ts";
import { SandboxError } from "../../sandbox.ts";
import type { ImageSource } from "../../spec.ts";
import { packTar } from "../tar.ts";

type Args = Record<string, string>;

/** How to build an image. The tag is a hash of all that goes into it, so a change builds a new one. */
export interface Recipe {
  tag: string;
  context: () => Readable;
  options: { buildargs: Args; dockerfile?: string; target?: string };
  /** What to try when the build fails. */
  advice: string;
}

export interface BundledImage {
  /** What it is built on unless told otherwise. */
  base: string;
  on(base: string): Recipe;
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
        context: () => Readable.from([packTar(files)]),
        options: { buildargs: { ...rest, BASE: base } },
        advice:
          "Set PITWALL_BASE_IMAGE to a Debian image that you can reach, or PITWALL_IMAGE to any image with bash and git.",
      };
    },
  };
}

export async function projectRecipe(source: ImageSource & { kind: "dockerfile" }): Promise<Recipe> {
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
    context: () => createReadStream(context),
    options: { buildargs: args, dockerfile, ...(target && { target }) },
    advice: `Mend ${dockerfile}. If it needs BuildKit or a login, build it with \`docker build\` and name the result in PITWALL_IMAGE.`,
  };
}

/** The value of `ARG BASE`, which may be made of the arguments before it. */
function defaultBase(dockerfile: string, args: Args): string {
  const values: Args = {};
  for (const [, name = "", value = ""] of dockerfile.matchAll(/^ARG (\w+)(?:="?([^"\s]*))?/gm)) {
    values[name] ??= args[name] ?? value.replace(/\$\{?(\w+)\}?/g, (_, used: string) => values[used] ?? "");
  }
  return values.BASE ?? "";
}

function sorted(args: Args): string[] {
  return Object.entries(args)
    .map((pair) => pair.join("="))
    .sort();
}
