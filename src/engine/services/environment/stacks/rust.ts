import type { ProjectFolder } from "../project-folder.ts";
import type { Stack } from "./stack.ts";

export function detectRust(folder: ProjectFolder): Stack | null {
  const manifest = folder.text("Cargo.toml");
  if (manifest === null) return null;
  const isWorkspace = /^\s*\[workspace[\].]/m.test(manifest);
  const toolchain = folder.text("rust-toolchain.toml") ?? folder.text("rust-toolchain") ?? "";
  const ignoresTarget = /^(\*\*)?\/?target\/?$/m.test(folder.text(".gitignore") ?? "");
  return {
    title: isWorkspace ? "Rust (workspace)" : "Rust",
    version: /^(?:\s*channel\s*=\s*["'])?(1\.\d+(?:\.\d+)?)/m.exec(toolchain)?.[1],
    setup: ["cargo fetch"],
    check: isWorkspace ? "cargo test --workspace" : "cargo test",
    leaves: [...(ignoresTarget ? [] : ["target"]), ...(folder.has("Cargo.lock") ? [] : ["Cargo.lock"])],
  };
}
