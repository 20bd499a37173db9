// Resolves the `sandbox.image` setting: a bundled image, a named one, a Dockerfile or a devcontainer.
import { existsSync } from "node:fs";
import { mkdir, rename, utimes } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import { UsageError } from "../../../protocol/failure.ts";
import type { ImageSource } from "../../../sandbox/backend.ts";
import { removeOldFiles } from "../../base/folders.ts";
import { parseJsonc } from "../../base/formats.ts";
import type { Store } from "../git/store.ts";
import { ProjectFolder } from "./project-folder.ts";

/** What each language needs from Debian when it is added to another's image. */
const DEBIAN_PACKAGES = new Map([
  ["node", "nodejs npm"],
  ["python", "python3 python3-dev python3-venv"],
  ["go", "golang-go"],
  ["rust", "cargo"],
  ["java", "default-jdk-headless maven gradle"],
  ["cmake", "g++ cmake ninja-build pkg-config"],
]);

const Devcontainer = z.object({
  image: z.string().min(1).optional(),
  build: z
    .object({
      dockerfile: z.string().optional(),
      context: z.string().optional(),
      args: z.record(z.string(), z.coerce.string()).optional(),
      target: z.string().optional(),
    })
    .optional(),
  // The older spelling of `build`.
  dockerFile: z.string().optional(),
  context: z.string().optional(),
  features: z.record(z.string(), z.unknown()).optional(),
});

/** A project's Dockerfile can lie outside its context, so it is always added under this name. */
const DOCKERFILE_IN_CONTEXT = ".pitwall.Dockerfile";

const CONTEXT_KEPT_MS = 24 * 3_600_000;

/** Paths are relative to the file's folder. */
interface DevcontainerBuild {
  dockerfile: string;
  context: string;
  args: Record<string, string>;
  target: string | null;
}

type DevcontainerImage = { features: string[] } & ({ image: string } | { build: DevcontainerBuild });

/** What `sandbox.image` stands for. The project's own files are read from `commit`, never from the checkout. */
export async function resolveImage(setting: string, store: Store, commit: string): Promise<ImageSource> {
  if (setting.startsWith("pitwall:")) return bundled(setting);
  if (!isPath(setting)) return { kind: "named", name: setting };

  const read = async (file: string): Promise<string> => {
    const text = await store.readFile(commit, file);
    if (text !== null) return text;
    throw new UsageError(
      `The image needs ${file}, which is not in the task's commit. Commit it, or change sandbox.image.`,
    );
  };
  const file = withinRepository(".", setting);
  let build: DevcontainerBuild = { dockerfile: file, context: ".", args: {}, target: null };
  if (file.endsWith(".json")) {
    const devcontainer = parseDevcontainer(await read(file));
    if (!devcontainer)
      throw new UsageError(
        `${file} is not valid, or names no image or Dockerfile. Mend it, or change sandbox.image.`,
      );
    if ("image" in devcontainer) return { kind: "named", name: devcontainer.image };
    const from = (relative: string): string => withinRepository(path.posix.dirname(file), relative);
    build = {
      ...devcontainer.build,
      dockerfile: from(devcontainer.build.dockerfile),
      context: from(devcontainer.build.context),
    };
  }
  const { args, target } = build;
  const context = await buildContext(store, commit, build.context, await read(build.dockerfile));
  return { kind: "dockerfile", context, dockerfile: DOCKERFILE_IN_CONTEXT, args, target };
}

/** Whether the image is made by running the repository's commands. */
export function buildsOwnImage(setting: string, root: string): boolean {
  return isPath(setting) && pullableName(setting, root) === null;
}

/** The name of an image that is used as it is. Null for one that has to be built. */
export function pullableName(setting: string, root: string): string | null {
  if (!isPath(setting)) return setting.startsWith("pitwall:") ? null : setting;
  const devcontainer =
    setting.endsWith(".json") && parseDevcontainer(new ProjectFolder(root).text(setting) ?? "");
  return devcontainer && "image" in devcontainer ? devcontainer.image : null;
}

/** Null when the file is broken, or has neither an image nor a Dockerfile. */
function parseDevcontainer(text: string): DevcontainerImage | null {
  const { value, badLine } = parseJsonc(text);
  const { data } = Devcontainer.safeParse(value);
  if (!data || badLine) return null;
  const features = Object.keys(data.features ?? {});
  const {
    dockerfile = data.dockerFile,
    context = data.context ?? ".",
    args = {},
    target = null,
  } = data.build ?? {};
  if (dockerfile) return { features, build: { dockerfile, context, args, target } };
  return data.image ? { features, image: data.image } : null;
}

/** The image setting that the project's development container gives, if any. */
export function detectDevcontainer(top: ProjectFolder): { image: string | null; notes: string[] } {
  const file = [".devcontainer/devcontainer.json", ".devcontainer.json"].find((name) => top.has(name));
  if (!file) return { image: null, notes: [] };
  const devcontainer = parseDevcontainer(top.text(file) ?? "");
  if (!devcontainer)
    return { image: null, notes: [`${file} is not used: it is not valid, or names no image or Dockerfile.`] };
  if (devcontainer.features.some((feature) => /(^|\/)(node|python|go|rust|java)(:|$)/.test(feature)))
    return {
      image: null,
      notes: [`${file} is not used: its toolchain is a feature, and features are not installed.`],
    };
  return {
    image: `./${file}`,
    notes: devcontainer.features.length > 0 ? [`The features in ${file} are not installed.`] : [],
  };
}

/** A tar file of one folder of a commit, with the Dockerfile added. The same content gives the same file. */
async function buildContext(
  store: Store,
  commit: string,
  folder: string,
  dockerfile: string,
): Promise<string> {
  // An image that copies no files stays the same from one commit to the next.
  const copiesFiles = /\b(COPY|ADD)\b|--mount/i.test(dockerfile);
  const entries = copiesFiles ? await entriesOf(store, commit, folder) : [];
  const blob = await store.run(["hash-object", "-w", "--stdin"], { input: `${dockerfile}\n` });
  const input = [...entries, `100644 blob ${blob}\t${DOCKERFILE_IN_CONTEXT}`]
    .map((entry) => `${entry}\0`)
    .join("");
  const tree = await store.run(["mktree", "-z"], { input });

  const file = path.join(path.dirname(store.folder), "contexts", `${tree}.tar`);
  if (existsSync(file)) {
    await utimes(file, new Date(), new Date());
    return file;
  }
  await mkdir(path.dirname(file), { recursive: true });
  // Every commit can have a context of its own, and any of them can be made again.
  await removeOldFiles(path.dirname(file), CONTEXT_KEPT_MS);
  await store.withScratchFile(async (draft) => {
    // The store has no work tree, so this keeps `export-ignore` from dropping files.
    await store.run(["archive", "--format=tar", "--worktree-attributes", `--output=${draft}`, tree]);
    await rename(draft, file);
  });
  return file;
}

function isPath(setting: string): boolean {
  return /^\.{0,2}\//.test(setting);
}

function bundled(setting: string): ImageSource {
  if (setting === "pitwall:base") return { kind: "bundled", name: "base", args: {} };
  const [, name = "", version, added = ""] =
    /^pitwall:(\w+)(?:@(\w[\w.-]*))?((?:\+\w+)*)$/.exec(setting) ?? [];
  const others = added.split("+").slice(1);
  if (![name, ...others].every((language) => DEBIAN_PACKAGES.has(language))) {
    throw new UsageError(
      `There is no image "${setting}". Use pitwall:base, node, python, go, rust, java or cmake, or a form such as pitwall:node@22 or pitwall:go+node.`,
    );
  }
  const args: Record<string, string> = {};
  if (version && name === "cmake")
    throw new UsageError(
      `There is no image "${setting}": pitwall:cmake has Debian's CMake, and takes no version.`,
    );
  if (version) args.VERSION = name === "java" ? jdkFor(version) : version;
  if (others.length > 0) args.PACKAGES = others.map((language) => DEBIAN_PACKAGES.get(language)).join(" ");
  return { kind: "bundled", name, args };
}

/** The official images name a JDK by its major version. One that they lack gets the next that compiles for it. */
function jdkFor(version: string): string {
  const major = Number(/^(?:1\.)?(\d+)/.exec(version)?.[1]);
  if (Number.isNaN(major)) return version;
  return String(major >= 16 ? major : ([8, 11].find((jdk) => jdk >= major) ?? 17));
}

function withinRepository(folder: string, relative: string): string {
  const file = path.posix.join(folder, relative).replace(/\/$/, "");
  if (!relative.startsWith("/") && !/^\.\.(\/|$)/.test(file)) return file;
  throw new UsageError(
    `The image needs ${relative}, which is outside the repository. Give a path inside it.`,
  );
}

async function entriesOf(store: Store, commit: string, folder: string): Promise<string[]> {
  const listing = await store.ask(["ls-tree", "-z", `${commit}:${folder === "." ? "" : folder}`]);
  if (listing !== null) return listing.split("\0").filter(Boolean);
  throw new UsageError(`The image's context, ${folder}, is not a folder of the task's commit. Commit it.`);
}
