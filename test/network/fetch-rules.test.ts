import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { download } from "../../src/engine/runtimes/builtin/tools/web-fetch.ts";

vi.mock("node:dns/promises", () => ({
  lookup: async (host) => {
    if (host === "docs.test") throw new Error("Only the proxy knows it.");
    return [{ address: "127.0.0.1" }];
  },
}));

test("an allow rule saves the approval for a public host, and a deny rule beats it", async () => {
  const asked = [];
  const proxy = createServer(({ url }, response) => {
    asked.push(url);
    response.writeHead(url.endsWith("/away") ? 302 : 200, { location: "http://no.test/" }).end("page");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const task = { binding: { sandbox: { hosts: [] } }, hosts: {} };
  const runtime = {
    ...{ task, root: task },
    environment: { HTTP_PROXY: `http://127.0.0.1:${proxy.address().port}` },
    policy: { allow: ["web_fetch *.test"], ask: [], deny: ["web_fetch no.test"] },
  };
  const get = (address) =>
    download(runtime, { eventsOfType: () => [] }, address, new AbortController().signal);

  expect(String((await get("http://docs.test/")).body)).toBe("page");
  await expect(get("http://docs.test/away")).rejects.toThrow("matches the deny rule `web_fetch no.test`");
  await expect(get("http://inner.test/")).rejects.toThrow("has a local or private address");
  expect(asked).toEqual(["http://docs.test/", "http://docs.test/away"]);
});
