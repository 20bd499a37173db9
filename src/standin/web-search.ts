import { createHash } from "node:crypto";
import { Refusal } from "./errors.ts";
import { newId } from "./generation.ts";
import type { Block, PromptRequest } from "./request.ts";
import type { Page } from "./script.ts";

type SearchCall = Extract<Block, { type: "server_tool_use" }>;
type SearchResult = Extract<Block, { type: "web_search_tool_result" }>;

/** Opaque to a client, which must send it back unchanged. It has no secret, so it holds across restarts. */
function seal(text: string): string {
  const digest = createHash("sha256").update(text).digest("hex").slice(0, 8);
  return Buffer.from(digest + text).toString("base64");
}

export function unseal(sealed: string): string {
  const text = Buffer.from(sealed, "base64").toString().slice(8);
  if (seal(text) !== sealed)
    throw new Refusal("Invalid `encrypted_content` or `encrypted_index` in a search result");
  return text;
}

export function citationOf({ url, title, text }: Page): Record<string, unknown> {
  const cited_text = text.slice(0, 150);
  return { type: "web_search_result_location", url, title, cited_text, encrypted_index: seal(url) };
}

/** The searches of one conversation: it checks those in the request, and writes those of the reply. */
export class Searches {
  /** Those of this reply that are billed. One that fails is not. */
  made = 0;
  /** Calls without a result, oldest first. */
  private readonly open: string[] = [];
  private readonly tool: { max_uses?: number | null } | undefined;

  constructor({ messages, tools }: Pick<PromptRequest, "messages" | "tools">) {
    this.tool = tools.find((tool) => tool.type === "web_search_20250305");
    for (const [index, { role, content }] of messages.entries())
      for (const block of content) this.follow(block, role, `messages.${index}`);
    if (this.open.length > 0 && !this.tool)
      throw new Refusal("A `web_search` tool use awaits its result, but no `web_search` tool was provided");
  }

  call(query: string): SearchCall {
    if (!this.tool)
      throw new Refusal("The stand-in's script searches, but no `web_search` tool was provided");
    const id = newId("srvtoolu");
    this.open.push(id);
    return { type: "server_tool_use", id, name: "web_search", input: { query }, caller: { type: "direct" } };
  }

  result(pages: Page[]): SearchResult {
    const id = this.open.shift();
    if (!id) throw new Refusal("The stand-in's script gives a search result, but no search is open");
    const head = { type: "web_search_tool_result", tool_use_id: id, caller: { type: "direct" } } as const;
    if (this.made >= (this.tool?.max_uses ?? Infinity))
      return { ...head, content: { type: "web_search_tool_result_error", error_code: "max_uses_exceeded" } };
    this.made++;
    const content = pages.map(({ url, title, text }) => ({
      type: "web_search_result" as const,
      url,
      title,
      page_age: null,
      encrypted_content: seal(text),
    }));
    return { ...head, content };
  }

  private follow(block: Block, role: string, path: string): void {
    const [waiting] = this.open;
    if (waiting && role !== "assistant" && block.type !== "tool_result") {
      throw new Refusal(
        `${path}: \`web_search\` tool use with id \`${waiting}\` was found without a corresponding \`web_search_tool_result\` block`,
      );
    }
    if (block.type === "server_tool_use") this.open.push(block.id);
    if (block.type === "text")
      for (const { type, encrypted_index } of block.citations ?? [])
        if (type === "web_search_result_location") unseal(String(encrypted_index));
    if (block.type !== "web_search_tool_result") return;
    if (!this.open.includes(block.tool_use_id))
      throw new Refusal(`${path}: unexpected \`tool_use_id\` found in \`web_search_tool_result\` blocks`);
    this.open.splice(this.open.indexOf(block.tool_use_id), 1);
  }
}
