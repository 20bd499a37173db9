import { detectEnvironment } from "../environment/detect.ts";
import type { Job } from "../tasks/job.ts";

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

/**
 * Whether a workspace that was set up at one commit serves a later one. A detected set-up that builds nothing
 * does while no dependency has changed. Any other is run for each commit.
 */
export async function isSameSetUp(
  { store, project, setup }: Job,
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
