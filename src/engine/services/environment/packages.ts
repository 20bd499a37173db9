import path from "node:path";
import type { Package } from "../../../protocol/values.ts";
import { findStacks } from "./detect.ts";
import { ProjectFolder } from "./project-folder.ts";
import { inFolder } from "./stacks/stack.ts";

/** The innermost package of a monorepo that holds `folder`, which is from the root. The root itself is none. */
export function detectPackage(root: string, folder: string): Package | null {
  const top = new ProjectFolder(root);
  const names = path.posix
    .normalize(folder)
    .split("/")
    .filter((name) => name !== "" && name !== ".");
  if (names.length === 0 || names.includes("..")) return null;
  const stacks = findStacks(top);
  for (let depth = names.length; depth > 0; depth--) {
    const inner = top.inner(names.slice(0, depth).join("/"));
    const checks = stacks.flatMap((stack) => {
      const own = stack.folder.path;
      const isBelow = own === "." || inner.path.startsWith(`${own}/`);
      const member = isBelow ? stack.member?.(inner, path.posix.relative(own, inner.path)) : null;
      const found = own === inner.path ? stack : member;
      return found ? [found.check && inFolder(own, found.check)] : [];
    });
    if (checks.length > 0) return { folder: inner.path, check: checks.filter(Boolean).join(" && ") || null };
  }
  return null;
}
