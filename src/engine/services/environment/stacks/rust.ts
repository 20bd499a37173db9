import { shellWord } from "../../../../sandbox/quote.ts";
import { parseToml, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsIn } from "../sources/ci.ts";
import { pinOf } from "../sources/versions.ts";
import { type Project, strings } from "../sources/project.ts";
import { isListed, onlyCompiles, type Stack } from "./stack.ts";

const TEST = /#\[(\w+::)?test\b|\/\/[/!] *```/;

export function detectRust(folder: ProjectFolder, project: Project): Stack | null {
  const manifest = folder.text("Cargo.toml");
  if (manifest === null) return null;
  const workspace = parseToml(manifest)?.workspace;
  const isWorkspace = workspace !== undefined;
  const toolchain = folder.text("rust-toolchain.toml") ?? folder.text("rust-toolchain") ?? "";
  // The older `rust-toolchain` file may hold the channel alone.
  const channel = valueAt(parseToml(toolchain), "toolchain", "channel");
  const ignoresTarget = /^(\*\*)?\/?target\/?$/m.test(folder.text(".gitignore") ?? "");
  // Cargo would refuse an older compiler without trying it, and the check says whether it will do.
  const test = [
    "cargo test",
    ...(/^rust-version\b/m.test(manifest) ? ["--ignore-rust-version"] : []),
    ...(testsAllFeatures(folder, project, isWorkspace) ? ["--all-features"] : []),
  ].join(" ");
  return {
    title: isWorkspace ? "Rust (workspace)" : "Rust",
    version:
      /^1\.\d+(\.\d+)?/.exec(typeof channel === "string" ? channel : toolchain.trim())?.[0] ??
      pinOf("rust", folder, project),
    setup: ["cargo fetch"],
    check: isWorkspace ? `${test} --workspace` : test,
    artifacts: [...(ignoresTarget ? [] : ["target"]), ...(folder.has("Cargo.lock") ? [] : ["Cargo.lock"])],
    notes: hasTests(folder) ? [] : [onlyCompiles(folder.nameOf("Cargo.toml"))],
    member(inner, path) {
      const name = valueAt(parseToml(inner.text("Cargo.toml") ?? ""), "package", "name");
      if (typeof name !== "string" || !isListed(path, strings(valueAt(workspace, "members")))) return null;
      if (isListed(path, strings(valueAt(workspace, "exclude")))) return null;
      return { check: hasTests(inner) ? `${test} ${shellWord(`--package=${name}`)}` : null };
    },
  };
}

function hasTests(folder: ProjectFolder): boolean {
  return folder.someFile(
    (file) => file.endsWith(".rs") && (/(^|\/)tests\//.test(file) || TEST.test(folder.text(file) ?? "")),
  );
}

/** Code behind a feature is not even compiled otherwise. Only CI shows that the features go together. */
function testsAllFeatures(folder: ProjectFolder, { ci }: Project, isWorkspace: boolean): boolean {
  const jobs = ci.jobs.filter(({ isNightly }) => !isNightly);
  return commandsIn({ ...ci, jobs }, folder)
    .flat()
    .some(
      (words) =>
        /^cargo (test|nextest run) /.test(words.join(" ")) &&
        words.includes("--all-features") &&
        !words.some((word) => /^(-p|--(package|exclude|manifest-path|target|doc|no-run))(=|$)/.test(word)) &&
        (!isWorkspace || words.includes("--workspace") || words.includes("--all")),
    );
}
