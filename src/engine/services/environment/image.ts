import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import type { ImageSource } from "../../../sandbox/spec.ts";
import type { Store } from "../git/store.ts";
import { buildContext, DOCKERFILE_IN_CONTEXT } from "./build-context.ts";
import { type DevcontainerBuild, parseDevcontainer } from "./devcontainer.ts";
import { ProjectFolder } from "./project-folder.ts";

/** What each language needs from Debian when it is added to another's image. */
const DEBIAN_PACKAGES = new Map([
  ["node", "nodejs npm"],
  ["python", "python3 python3-dev python3-venv"],
  ["go", "golang-go"],
  ["rust", "cargo"],
]);

const isPath = (setting: string): boolean => /^\.{0,2}\//.test(setting);

/** What `sandbox.image` stands for. The project's own files are read from `commit`, never from the checkout. */
export async function resolveImage(setting: string, store: Store, commit: string): Promise<ImageSource> {
  if (setting.startsWith("pitwall:")) return bundled(setting);
  if (!isPath(setting)) return { kind: "named", name: setting };

  const read = async (file: string): Promise<string> => {
    const text = await store.readFile(commit, file);
    if (text !== null) return text;
    throw new Failure(
      "usage",
      `The image needs ${file}, which is not in the task's commit. Commit it, or change sandbox.image.`,
    );
  };
  const file = withinRepository(".", setting);
  let build: DevcontainerBuild = { dockerfile: file, context: ".", args: {}, target: null };
  if (file.endsWith(".json")) {
    const described = parseDevcontainer(await read(file));
    if (!described)
      throw new Failure(
        "usage",
        `${file} is not valid, or names no image or Dockerfile. Mend it, or change sandbox.image.`,
      );
    if ("image" in described) return { kind: "named", name: described.image };
    const from = (relative: string): string => withinRepository(path.posix.dirname(file), relative);
    build = {
      ...described.build,
      dockerfile: from(described.build.dockerfile),
      context: from(described.build.context),
    };
  }
  const context = await buildContext(store, commit, build.context, await read(build.dockerfile));
  return {
    kind: "dockerfile",
    context,
    dockerfile: DOCKERFILE_IN_CONTEXT,
    args: build.args,
    target: build.target,
  };
}

/** Whether the image is made by running the repository's commands. */
export function buildsOwnImage(setting: string, root: string): boolean {
  return isPath(setting) && pullableName(setting, root) === null;
}

/** The name of an image that is used as it is. Null for one that has to be built. */
export function pullableName(setting: string, root: string): string | null {
  if (!isPath(setting)) return setting.startsWith("pitwall:") ? null : setting;
  const described =
    setting.endsWith(".json") && parseDevcontainer(new ProjectFolder(root).text(setting) ?? "");
  return described && "image" in described ? described.image : null;
}

function bundled(setting: string): ImageSource {
  if (setting === "pitwall:base") return { kind: "bundled", name: "base", args: {} };
  const [, name = "", version, added = ""] =
    /^pitwall:(\w+)(?:@(\w[\w.-]*))?((?:\+\w+)*)$/.exec(setting) ?? [];
  const others = added.split("+").slice(1);
  if (![name, ...others].every((language) => DEBIAN_PACKAGES.has(language))) {
    throw new Failure(
      "usage",
      `There is no image "${setting}". Use pitwall:base, node, python, go or rust, or a form such as pitwall:node@22 or pitwall:go+node.`,
    );
  }
  const args: Record<string, string> = {};
  if (version) args.VERSION = version;
  if (others.length > 0) args.PACKAGES = others.map((language) => DEBIAN_PACKAGES.get(language)).join(" ");
  return { kind: "bundled", name, args };
}

function withinRepository(folder: string, relative: string): string {
  const file = path.posix.join(folder, relative).replace(/\/$/, "");
  if (!relative.startsWith("/") && !/^\.\.(\/|$)/.test(file)) return file;
  throw new Failure(
    "usage",
    `The image needs ${relative}, which is outside the repository. Give a path inside it.`,
  );
}
