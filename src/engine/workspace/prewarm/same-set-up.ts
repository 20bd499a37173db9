import { createHash } from "node:crypto";
import type { Backend } from "../../../sandbox/backend.ts";
import { detectEnvironment } from "../../services/environment/detect.ts";
import type { TaskHandle } from "../task-handle.ts";
import type { Provisions } from "../provisions.ts";

/** The files that the detected set-up commands read. */
const DECLARES_DEPENDENCIES = new RegExp(
  [
    String.raw`(^|/)(package|npm-shrinkwrap|package-lock)\.json$`,
    String.raw`(^|/)(go\.(mod|sum|work)|setup\.(py|cfg)|pnpm-[\w.-]+|\.pnpmfile\.cjs|\.(npm|yarn)rc[\w.]*|binding\.gyp)$`,
    String.raw`(^|/)(patches|\.yarn|requirements)/|(requirements|constraints)[^/]*\.(txt|in)$`,
    String.raw`\.(lockb?|toml)$`,
  ].join("|"),
);

/** In a manifest, these make an install build from the project's source. */
const BUILDS = String.raw`"((pre|post)?(install|prepare)|prepublish)"[[:space:]]*:|ext.modules|cython|maturin|meson|scikit.build|setuptools.rust|build\.hooks|["']targets["']`;
const MANIFESTS = ["*package.json", "*binding.gyp", "*setup.py", "*pyproject.toml"];

/** What a workspace was set up with and for. */
export interface Origin {
  backend: Backend;
  /** A digest of all else that the set-up depends on. */
  kind: string;
  commit: string;
}

export function originOf(
  { task, setup }: TaskHandle,
  backend: Backend,
  { spec, files, network }: Provisions,
): Origin {
  const { hosts, hostPorts } = task.binding.sandbox;
  const digest = createHash("sha256");
  for (const { path, content } of files) digest.update(`${path}\0${content.length}\0`).update(content);
  digest.update(JSON.stringify([task.project, setup, spec, hosts, hostPorts, network?.files]));
  return { backend, kind: digest.digest("hex"), commit: task.base.commit };
}

export async function serves(held: Origin, wanted: Origin, handle: TaskHandle): Promise<boolean> {
  if (held.backend !== wanted.backend || held.kind !== wanted.kind) return false;
  return isSameSetUp(handle, held.commit, wanted.commit);
}

/**
 * Whether a workspace that was set up at one commit serves a later one. A detected set-up that builds nothing
 * does while no dependency has changed. Any other is run for each commit.
 */
async function isSameSetUp(
  { store, project, setup }: TaskHandle,
  from: string,
  to: string,
): Promise<boolean> {
  if (from === to) return true;
  // Otherwise what a stranger's pull request installed could reach a task on main.
  if (!(await store.isAncestor(from, to))) return false;
  if (setup !== (await detectEnvironment(project.root)).setup) return false;
  if ((await store.changedFiles(from, to)).some((file) => DECLARES_DEPENDENCIES.test(file))) return false;
  if ((await store.ask(["grep", "--quiet", "-iE", BUILDS, to, "--", ...MANIFESTS])) !== null) return false;
  // Only a new clone brings submodules and LFS files.
  const marks = ["-e", "filter=lfs", "-e", "[submodule", to, "--", "*.gitattributes", ".gitmodules"];
  return (await store.ask(["grep", "--quiet", "--fixed-strings", ...marks])) === null;
}
