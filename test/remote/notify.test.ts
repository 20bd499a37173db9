import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { eventually, gate } from "../support/world.ts";
import { localEngine, pair } from "./support.ts";

/** `statusFor` gives null for a request that is never answered. */
async function endpoint(statusFor = () => 200) {
  const posts = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    posts.push({ url: new URL(request.url, "http://endpoint"), headers: request.headers, body });
    const status = statusFor(posts.length);
    if (status) response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const received = (count) => eventually(() => (expect(posts.length).toBeGreaterThanOrEqual(count), posts));
  return { url: `http://127.0.0.1:${server.address().port}/hidden-topic`, posts, received };
}

test("each endpoint hears, in its format, that a task needs the person and that it ended", async () => {
  const [ntfy, slack, webhook] = [await endpoint(), await endpoint(), await endpoint()];
  const engine = await localEngine({
    config: {
      notify: { ntfy: ntfy.url.replace("//", "//:tk_a%40b@"), slack: slack.url, webhook: webhook.url },
    },
    plays: { Größe: [bash("touch unlisted-password"), say("Words of the agent.")] },
  });
  const { port, token } = await pair(engine);
  const link = `http://127.0.0.1:${port}/#/task/t1`;
  await engine.run("Größe <!channel> sk-key-of-a-local-engine", { approvals: "strict", check: "true" });
  await Promise.all([ntfy, slack, webhook].map(({ received }) => received(1)));
  await engine.request("approval.answer", { approval: "a1", answer: "once" });
  await Promise.all([ntfy, slack, webhook].map(({ received }) => received(2)));

  const message = "Größe <!channel> [secret ANTHROPIC_API_KEY] (repo)";
  const common = { task: "t1", project: "repo", message, url: link };
  expect(webhook.posts.map(({ body }) => JSON.parse(body))).toEqual([
    { ...common, event: "approval", title: "t1 asks to run a command" },
    { ...common, event: "done", title: "t1 is done, and its check passed" },
  ]);
  const [{ url, headers, body }] = ntfy.posts;
  expect({
    ...Object.fromEntries(url.searchParams),
    body,
    login: atob(headers.authorization.slice(6)),
  }).toEqual({
    ...{ title: "t1 asks to run a command", click: link, priority: "high", tags: "raised_hand" },
    ...{ body: message, login: ":tk_a@b" },
  });
  expect(JSON.parse(slack.posts[0].body).text).toBe(
    `<${link}|t1 asks to run a command>\nGröße &lt;!channel&gt; [secret ANTHROPIC_API_KEY] (repo)`,
  );
  expect(JSON.stringify([ntfy, slack, webhook])).not.toMatch(new RegExp(`${token}|unlisted|Words of`));
});

test("the person hears of a crash, and neither of their own pause nor of each subtask", async () => {
  const webhook = await endpoint();
  const held = gate(say("Never."));
  const subtasks = ["a", "b"].map((id) => ({ id, title: id, detail: id, needs: [], check: `test -e ${id}` }));
  const engine = await localEngine({
    config: { notify: { webhook: webhook.url } },
    script(request) {
      const id = request.headers["x-pitwall-subtask"];
      if (request.opening.includes("held goal")) return held.step(request);
      return request.turn > 0 ? say("Done.") : id ? bash(`touch ${id}`) : call("plan", { subtasks });
    },
  });
  await engine.run("planned", { plan: true });
  await engine.request("approval.answer", { approval: "a1", answer: "once" });
  await engine.wait();
  await engine.start("held goal");
  await held.reached;
  await engine.request("task.pause", { task: "t2" });
  await engine.request("task.resume", { task: "t2" });
  await engine.crash();
  const posts = await webhook.received(3);
  expect(posts.map(({ body }) => JSON.parse(body).title)).toEqual([
    "t1 has a plan for you to approve",
    "t1 is done, and its check passed",
    "t2 is paused, and needs you",
  ]);
});

test("a dead endpoint holds up neither a task nor another endpoint, and a busy one is tried again", async () => {
  const [dead, busy] = [await endpoint(() => null), await endpoint((count) => (count === 1 ? 503 : 200))];
  const engine = await localEngine({ config: { notify: { ntfy: dead.url, webhook: busy.url } } });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  await dead.received(1);
  await engine.clock.wakeNext({ withinMs: 5000 });
  const [first, second] = await busy.received(2);
  expect(second.body).toBe(first.body);
  expect(await engine.run("more work")).toMatchObject({ state: "done" });
});

test("a test names each failure without its address, and a repository cannot set an endpoint", async () => {
  const [good, wrong, ofRepository] = [await endpoint(), await endpoint(() => 404), await endpoint()];
  const engine = await localEngine({
    files: { "agent.config.json": JSON.stringify({ notify: { ntfy: ofRepository.url } }) },
  });
  await engine.request("project.trust", { digest: (await engine.request("project.show")).config.digest });
  await expect(engine.request("notify.test")).rejects.toThrow(/Set notify.ntfy/);
  engine.configure({ notify: { slack: wrong.url, webhook: good.url } });
  const { notices } = await engine.request("task.start", { goal: "work" });
  expect(notices).toContain(
    "The repository's config sets notify.ntfy, which is ignored. Only your own config can set it.",
  );
  await good.received(1);
  expect(await engine.request("notify.test")).toEqual([
    { endpoint: "slack", error: `${new URL(wrong.url).host} answered 404.` },
    { endpoint: "webhook", error: null },
  ]);
  expect(ofRepository.posts).toEqual([]);
});
