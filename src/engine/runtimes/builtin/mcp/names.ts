import { createHash } from "node:crypto";

// The model knows a server's tool as mcp__SERVER__TOOL, and so do approval rules.

const MAX_NAME_LENGTH = 128;

/** The server's part never holds two underscores in a row, so no prefix is the start of another. */
export function prefixOf(server: string): string {
  return `mcp__${(server.match(/[A-Za-z0-9-]+/g) ?? ["server"]).join("_").slice(0, 48).replace(/_$/, "")}__`;
}

/** As a rule, this stands for all of a server's tools. */
export function ruleNameOf(server: string): string {
  return prefixOf(server).slice(0, -"__".length);
}

export function toolName(server: string, tool: string): string {
  const name = prefixOf(server) + tool;
  if (/^[\w-]+$/.test(name) && name.length <= MAX_NAME_LENGTH) return name;
  // The digest keeps `a.b` and `a/b` apart.
  const digest = createHash("sha256").update(tool).digest("hex").slice(0, 6);
  return `${name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_LENGTH - 7)}_${digest}`;
}

export function isServerTool(name: string): boolean {
  return name.startsWith("mcp__");
}
