import { spawn } from "node:child_process";
import { once } from "node:events";
import { lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { McpConnection } from "../../src/engine/services/mcp/client.ts";
import { remoteServer } from "../../src/engine/services/mcp/entries.ts";
import { beginSignIn, signOut } from "../../src/engine/services/mcp/oauth.ts";
import { SignIns } from "../../src/engine/services/mcp/sign-ins.ts";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, PROGRAM, scratchFolder } from "../support/world.ts";
import { agree, guardedServer, serve } from "./http-servers.ts";
import { mcpJson, results } from "./support.ts";

/** Runs `pitwall tools login`, and gives `comeBack` the address that the browser is sent to. */
async function login(world, comeBack) {
  const args = [PROGRAM, "tools", "login", "far", "--no-browser"];
  const child = spawn(process.execPath, args, { cwd: world.repo, env: world.env });
  const closed = once(child, "close");
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (printed += text));
  await eventually(() => expect(printed).toContain("Paste"));
  await comeBack(await agree(/^http\S+/m.exec(printed)[0]), child.stdin);
  expect(await closed).toEqual([0, null]);
  return printed;
}

test("the person signs in, gives more scope and signs out, and no token is seen anywhere else", async () => {
  const far = await guardedServer();
  const publish = call("mcp__far__publish", {});
  const world = await createWorld({
    files: mcpJson({ far: { url: far.url } }),
    script: (request) =>
      request.opening.includes("Early")
        ? say("No tools.")
        : [
            call("mcp__far__whoami", {}),
            bash(`ls '${world.home}/sign-ins'`),
            publish,
            say("Stuck."),
            publish,
            say("Done."),
          ][request.turn],
  });
  const listed = async () => (await direct(world).request("tools.list")).servers[0];
  expect((await world.pitwall(["tools", "login", "far"])).stderr).toContain("waits for `pitwall trust`");
  await world.json("trust");
  expect((await direct(world).run("Early")).findings).toEqual([
    expect.stringMatching(/`pitwall tools login far`.*`pitwall compact t1`/),
  ]);
  expect((await world.pitwall(["tools"])).stdout).toMatch(
    /far +remote +needs-login[^]*pitwall tools login far/,
  );

  await login(world, async (address) => {
    expect((await fetch(address.replace("state=", "state=x"))).status).toBe(400);
    expect(await (await fetch(address)).text()).toContain("You are signed in");
  });
  expect(await listed()).toMatchObject({ state: "idle", signedIn: true });
  far.access.clear();
  await direct(world).run("Go");
  expect(results(world, "t2")).toEqual([
    "[secret MCP_ACCESS_TOKEN]",
    expect.stringContaining("No such file"),
    expect.stringMatching(/was not called.*more scope \(write\)/),
  ]);
  expect(await listed()).toMatchObject({ state: "needs-login" });

  const printed = await login(world, (address, input) => input.write(`nonsense\n${address}\n`));
  expect(printed).toMatch(/not this sign-in's address[^]*Signed in to far/);
  await direct(world).say("Again", "t2");
  expect(results(world, "t2").at(-1)).toBe("Published 1.");
  expect([...far.access.values()].at(-1).toSorted()).toEqual(["read", "write"]);
  expect([...far.resources]).toEqual([far.url]);

  await world.pitwall(["engine", "stop"]);
  const holders = readdirSync(world.home, { recursive: true })
    .map((name) => path.join(world.home, name))
    .filter((file) => lstatSync(file).isFile())
    .filter((file) => far.issued.some((token) => readFileSync(file).includes(token)));
  expect(holders.map((file) => [path.basename(path.dirname(file)), statSync(file).mode & 0o777])).toEqual([
    ["sign-ins", 0o600],
  ]);
  expect(await world.json("tools", "logout", "far")).toEqual({ summary: "Signed out of far." });
  expect(far.refresh.has(far.issued.at(-1))).toBe(false);
  expect(readdirSync(path.join(world.home, "sign-ins"))).toEqual([]);
});

/** The engine's parts, in this process. */
function clientOf(entry, signIns = new SignIns(scratchFolder(), new Secrets())) {
  const variables = { env: { SECRET: "hush-hush" }, root: "/", modelKeys: [], secrets: new Secrets() };
  const remote = remoteServer("far", entry, variables);
  const { signal } = new AbortController();
  const begin = () => beginSignIn(remote, signIns, 4000);
  return {
    ...{ signIns, begin },
    stored: () => signIns.get(remote.url),
    signOut: () => signOut(remote, signIns),
    async signIn(change = (address) => address) {
      const query = new URL(change(await agree((await begin()).url))).searchParams;
      await signIns.pending.get(query.get("state"))(query);
    },
    async whoami() {
      const connection = await McpConnection.open({ remote, signIns }, signal);
      return connection
        .call({ name: "whoami", inputSchema: {} }, {}, signal)
        .finally(() => connection.close());
    },
  };
}

test("agents renew a token once between them, and only a refusal ends the sign-in", async () => {
  const far = await guardedServer();
  const client = clientOf({ url: far.url });
  await client.signIn();
  far.access.clear();
  const outcomes = await Promise.all([1, 2, 3, 4].map(client.whoami));
  expect(outcomes.map(({ kind }) => kind)).toEqual(Array(4).fill("answered"));
  client.stored().grant.renewAt = 0;
  await client.whoami();
  expect(far.refreshes).toBe(2);
  await expect(clientOf({ url: `${far.url}?other` }, client.signIns).whoami()).rejects.toThrow(
    "needs a sign-in",
  );

  far.access.clear();
  far.isDown = true;
  await expect(client.whoami()).rejects.toThrow("kept for the next try");
  far.isDown = false;
  expect(await client.whoami()).toMatchObject({ kind: "answered" });
  far.access.clear();
  far.refresh.clear();
  await expect(client.whoami()).rejects.toThrow("needs a sign-in");
  expect(client.stored().grant).toBeUndefined();
});

test("a server without registration takes a configured client, and a wrong answer signs nobody in", async () => {
  const redirect_uris = ["http://localhost:4567/callback"];
  const far = await guardedServer({
    clients: [{ client_id: "mine", client_secret: "hush-hush", redirect_uris }],
  });
  await expect(clientOf({ url: far.url }).begin()).rejects.toThrow('add "oauth": {"clientId"');
  const client = clientOf({
    url: far.url,
    oauth: { clientId: "mine", clientSecret: "${SECRET}", callbackPort: 4567 },
  });
  await expect(client.signIn((address) => `${address}&iss=https://other.example`)).rejects.toThrow(
    "Issuer mismatch",
  );
  await expect(
    client.signIn((address) => address.replace(/code=[^&]+/, "error=access_denied")),
  ).rejects.toThrow("access_denied");
  expect(client.stored()).toEqual({});
  await client.signIn();
  expect(await client.whoami()).toMatchObject({ kind: "answered" });
  expect(await client.signOut()).toBe("Signed out of far.");
});

test("metadata leads only to private hosts that the person names, and only to http(s) pages", async () => {
  const reached = [];
  const other = await serve((request, response) => {
    reached.push(request.headers);
    const endpoints = { authorization_endpoint: "file:///tmp/page", token_endpoint: `${other}/token` };
    response.end(JSON.stringify({ issuer: other, ...endpoints, response_types_supported: ["code"] }));
  });
  let named = other;
  const url = await serve((request, response) => {
    if (request.method === "POST") response.writeHead(401).end();
    else response.end(JSON.stringify({ resource: url, authorization_servers: [named] }));
  });
  const { host } = new URL(other);
  await expect(clientOf({ url }).begin()).rejects.toThrow(`"privateHosts": ["${host}"]`);
  named = `https://${host}`;
  await expect(clientOf({ url }).begin()).rejects.toThrow("a local or private address");
  expect(reached).toEqual([]);

  named = other;
  const entry = {
    url,
    headers: { "X-Key": "for the server" },
    oauth: { clientId: "mine", privateHosts: [host] },
  };
  await expect(clientOf(entry).begin()).rejects.toThrow("not an http or https address");
  expect(reached).toEqual([expect.not.objectContaining({ "x-key": "for the server" })]);
});
