import { expect, test } from "vitest";
import { assistant, connect, user } from "./harness.ts";

const tools = [{ type: "web_search_20250305", name: "web_search", max_uses: 1 }];
const search = { type: "search", query: "tyres" };
const found = { type: "search_result", pages: [{ url: "https://example.com", title: "T", text: "Soft." }] };

test("a search beyond max_uses fails and is not billed, and results must come back unchanged", async () => {
  const { create, stream } = await connect({ script: () => ({ blocks: [search, found, search, found] }) });
  const { content, usage } = await stream({ tools }).finalMessage();
  expect(content[0]).toMatchObject({ type: "server_tool_use", input: { query: "tyres" } });
  expect(content[3].content.error_code).toBe("max_uses_exceeded");
  expect(usage.server_tool_use.web_search_requests).toBe(1);

  const messages = [user("Hello"), assistant(...content), user("More")];
  await create({ tools, messages });
  content[1].content[0].encrypted_content += "x";
  await expect(create({ tools, messages })).rejects.toThrow("encrypted_content");
});

test("no words may follow an open search, and its tool must stay", async () => {
  const { create } = await connect({ script: () => ({ blocks: [search], stop: "pause_turn" }) });
  const messages = [user("Hello"), assistant(...(await create({ tools })).content)];
  await create({ tools, messages });
  await expect(create({ tools, messages: [...messages, user("Go on")] })).rejects.toThrow(
    "without a corresponding",
  );
  await expect(create({ messages })).rejects.toThrow("no `web_search` tool was provided");
});
