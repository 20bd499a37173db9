import { shellWord } from "../../../../sandbox/quote.ts";
import { parseToml, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { pinOf } from "../sources/versions.ts";
import { type Project, strings } from "../sources/project.ts";
import { isListed, type Stack } from "./stack.ts";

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
  const test = /^rust-version\b/m.test(manifest) ? "cargo test --ignore-rust-version" : "cargo test";
  return {
    title: isWorkspace ? "Rust (workspace)" : "Rust",
    version:
      /^1\.\d+(\.\d+)?/.exec(typeof channel === "string" ? channel : toolchain.trim())?.[0] ??
      pinOf("rust", folder, project),
    setup: ["cargo fetch"],
    check: isWorkspace ? `${test} --workspace` : test,
    artifacts: [...(ignoresTarget ? [] : ["target"]), ...(folder.has("Cargo.lock") ? [] : ["Cargo.lock"])],
    member(inner, path) {
      const name = valueAt(parseToml(inner.text("Cargo.toml") ?? ""), "package", "name");
      if (typeof name !== "string" || !isListed(path, strings(valueAt(workspace, "members")))) return null;
      if (isListed(path, strings(valueAt(workspace, "exclude")))) return null;
      const hasTests = inner.someFile(
        (file) => file.endsWith(".rs") && (file.startsWith("tests/") || TEST.test(inner.text(file) ?? "")),
      );
      return { check: hasTests ? `${test} ${shellWord(`--package=${name}`)}` : null };
    },
  };
}
