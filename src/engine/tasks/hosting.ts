// What pitwall cannot do for a hosted agent. It refuses what would only seem to be enforced, and names what is ignored.
import { UsageError } from "../../protocol/failure.ts";
import { agentTitle } from "../../protocol/hosted.ts";
import { headline } from "../../protocol/text.ts";
import type { Binding } from "../../protocol/values.ts";
import { usableServers } from "../services/mcp/servers.ts";
import { chooseModels } from "../services/model/choice.ts";
import { DEFAULT_CONTEXT_TOKENS, type Settings } from "../services/settings.ts";

/**
 * The policy only sees what an agent asks about. Hosts are held by the proxy, and rules for MCP tools name servers that a
 * hosted agent is not given, so neither depends on its asking.
 */
export function refuseUnenforced({ agent, policy, sandbox }: Binding, readOnly = false): void {
  if (!agent || !actsUnasked(agent)) return;
  const refuse = (what: string, wayOut: string): never => {
    throw new UsageError(
      `${agentTitle(agent)} is not known to ask before it acts, so pitwall cannot ${what}. ${wayOut} If it does ask before every command and edit, put \`asks: true\` in its file.`,
    );
  };
  if (readOnly) refuse("keep a question read-only", "Ask another agent.");
  if (sandbox.backend === "none")
    refuse("hold it back without a sandbox", "Give it a sandbox: `pitwall doctor` says how.");
  for (const list of ["deny", "ask"] as const) {
    const rules = policy[list].filter((rule) => !rule.startsWith("mcp__"));
    if (rules.length > 0)
      refuse(`hold it to approvals.${list} (${headline(rules.join("; "), 120)})`, "Choose another agent.");
  }
  if (policy.mode !== "auto")
    refuse(`give it ${policy.mode} approvals`, "It runs only with --approvals auto.");
}

/** For when a hosted agent gets a task. */
export function hostingNotices({ agent, afterEdit = [] }: Binding, settings: Settings): string[] {
  if (!agent?.program) return [];
  const { fallback, summary } = chooseModels(settings.model.files);
  const servers = usableServers(settings).map(({ name }) => name);
  const ignored = [
    afterEdit.length > 0 && "afterEdit",
    fallback && "model.fallback",
    summary && "model.roles.summary",
    settings.model.webSearch && "model.webSearch",
    settings.model.maxContextTokens !== DEFAULT_CONTEXT_TOKENS && "context.maxTokens",
    servers.length > 0 && `your MCP servers (${headline(servers.join(", "), 120)})`,
  ].filter(Boolean);
  const title = agentTitle(agent);
  return [
    ignored.length > 0 && `${title} goes without what only pitwall's own agent uses: ${ignored.join(", ")}.`,
    actsUnasked(agent) &&
      `${title} is not known to ask before it acts, so only the sandbox and its list of hosts hold it: pitwall cannot refuse a command that publishes.`,
  ].filter((notice) => notice !== false);
}

function actsUnasked({ program }: NonNullable<Binding["agent"]>): boolean {
  return program?.name === "custom" && !program.asks;
}
