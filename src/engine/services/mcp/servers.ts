// The MCP servers that the configs and `.mcp.json` declare, and the names of their tools.
import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import type { ServerPlace } from "../../../protocol/commands/customization.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { type McpConfig, type ServerEntry, SharedEntry } from "../../base/config/schema.ts";
import { decodeText } from "../../base/encoding.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { parseJsonc } from "../../base/formats.ts";

const MCP_FILE = ".mcp.json";
const OWN_CONFIG = "your config";
const MAX_BYTES = 2 ** 20;
const MAX_NAME_LENGTH = 128;

const McpFile = z.object({ mcpServers: z.record(z.string(), z.unknown()) });
/** How several other programs turn an entry off. */
const Disabled = z.object({ disabled: z.literal(true) });

const PLACES: Record<ServerPlace, string> = {
  sandbox: "in the sandbox",
  host: "ON THIS MACHINE, by your mcp.onHost",
  remote: "reached from this machine",
};

export interface ToolServer {
  name: string;
  /** The file that declares it. */
  source: string;
  /** Only what the person wrote themselves needs no trust. */
  isOwn: boolean;
  place: ServerPlace;
  /** As written: variables are expanded only when it starts. */
  entry: ServerEntry;
}

export interface DeclaredServers {
  servers: ToolServer[];
  /** `.mcp.json` belongs to other programs too, so a fault in it stops no task. */
  problems: string[];
  /** The repository's servers, as `pitwall trust` shows them. */
  widenings: string[];
  /** Of `.mcp.json` and of where the repository's servers run, for `pitwall trust`. */
  digest: string;
}

/** Of two with one name, the person's goes first, so that no repository can take over its place on the host. */
export function declaredServers(
  root: string,
  personal: McpConfig = {},
  project: McpConfig = {},
): DeclaredServers {
  const { text, entries, problems } = readMcpFile(path.join(root, MCP_FILE));
  if (project.onHost?.length)
    problems.push(
      `mcp.onHost in the repository's ${CONFIG_FILE} is ignored. Only your own config can set it.`,
    );
  const sources = { [OWN_CONFIG]: personal.servers, [CONFIG_FILE]: project.servers, [MCP_FILE]: entries };
  const byPrefix = new Map<string, ToolServer>();
  for (const [source, declared = {}] of Object.entries(sources)) {
    for (const [name, entry] of Object.entries(declared)) {
      const place = "url" in entry ? "remote" : personal.onHost?.includes(name) ? "host" : "sandbox";
      const existing = byPrefix.get(prefixOf(name));
      if (!existing)
        byPrefix.set(prefixOf(name), { name, source, isOwn: source === OWN_CONFIG, place, entry });
      else if (existing.name !== name)
        problems.push(
          `The tool servers "${name}" and "${existing.name}" would give their tools the same names. Rename one.`,
        );
    }
  }
  const servers = [...byPrefix.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const widenings = servers
    .filter(({ isOwn }) => !isOwn)
    .map(
      ({ name, source, place, entry }) =>
        `tool server ${JSON.stringify(name)} (${source}, ${PLACES[place]}): ${JSON.stringify(entry)}`,
    );
  const digest = createHash("sha256")
    .update(JSON.stringify([text, widenings]))
    .digest("hex");
  return { servers, problems, widenings, digest };
}

/** Those that agents may use. */
export function usableServers({ mcp, trusted }: { mcp: DeclaredServers; trusted: boolean }): ToolServer[] {
  return mcp.servers.filter(({ isOwn }) => isOwn || trusted);
}

function readMcpFile(file: string): {
  text: string;
  entries: Record<string, ServerEntry>;
  problems: string[];
} {
  let text = "";
  try {
    text = readText(file);
    const declared = Object.entries(text.trim() ? serversIn(text) : {})
      .filter(([, value]) => !Disabled.safeParse(value).success)
      .map(([name, value]) => [name, SharedEntry.safeParse(value)] as const);
    return {
      text,
      entries: Object.fromEntries(declared.flatMap(([name, { data }]) => (data ? [[name, data]] : []))),
      problems: declared.flatMap(([name, { error }]) =>
        error ? [`${MCP_FILE}: the server "${name}" is ignored. ${error.issues[0]?.message ?? ""}.`] : [],
      ),
    };
  } catch (error) {
    const problem = `${MCP_FILE} is ignored until you fix it: ${messageOf(error)}.`;
    return { text, entries: {}, problems: [problem] };
  }
}

function readText(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats && (!stats.isFile() || stats.size > MAX_BYTES))
    throw new Error("it is not a file of at most 1 MB");
  return stats ? decodeText(readFileSync(file)) : "";
}

function serversIn(text: string): Record<string, unknown> {
  const { value, badLine } = parseJsonc(text);
  if (badLine) throw new Error(`line ${badLine} is not valid JSON`);
  const { data } = McpFile.safeParse(value);
  if (!data) throw new Error('it must hold {"mcpServers": {"NAME": {…}}}');
  return data.mcpServers;
}

/** The server's part never holds two underscores in a row, so no prefix is the start of another. */
export function prefixOf(server: string): string {
  return `mcp__${(server.match(/[A-Za-z0-9-]+/g) ?? ["server"]).join("_").slice(0, 48).replace(/_$/, "")}__`;
}

/** In an approval rule, this stands for all of a server's tools. */
export function ruleNameOf(server: string): string {
  return prefixOf(server).slice(0, -"__".length);
}

/** The model knows a server's tool as mcp__SERVER__TOOL, and so do approval rules. */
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
