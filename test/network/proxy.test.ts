import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, it, vi } from "vitest";
import { createProxy, type Decision } from "../../src/engine/services/network/proxy.ts";
import { discoverNetwork } from "../../src/engine/services/network/settings.ts";
import { openTunnel } from "../../src/sandbox/tunnel.ts";
import { bootstrapPipe, connectTo, echo, exchange, freePort, readAll, serve, tcpServer } from "./support.ts";

const NAMED: Decision = { allowed: true, named: true };

/** The proxy behind a real tunnel. */
async function startProxy(answer: (host: string, port: number) => Decision | Promise<Decision>, env = {}) {
  const settings = discoverNetwork(env);
  const decide = vi.fn(async (host: string, port: number) => answer(host, port));
  const port = await freePort();
  await (await openTunnel(bootstrapPipe())).listen(port, createProxy({ settings: () => settings, decide }));
  return {
    decide,
    port,
    connect: (target: string, early = "") =>
      exchange(connectTo(port), `CONNECT ${target} HTTP/1.1\r\n\r\n${early}`),
    async send(requests: string) {
      const client = connectTo(port);
      client.write(requests);
      return String(await readAll(client));
    },
  };
}

async function startSite() {
  const seen: { url?: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    seen.push({ url: request.url, headers: request.headers, body: await text(request) });
    response
      .writeHead(200, { "set-cookie": ["a=1", "b=2"], connection: "x-hop", "x-hop": "1" })
      .end("the page");
  });
  return { seen, server, port: await serve(server) };
}

const get = (url: string, headers = "connection: close\r\n") => `GET ${url} HTTP/1.1\r\n${headers}\r\n`;

describe("CONNECT", () => {
  it("joins the client to the host, with bytes that came early", async () => {
    const proxy = await startProxy(() => NAMED);
    const reply = await proxy.connect(`localhost:${await serve(tcpServer(echo))}`, "early");
    expect(reply).toBe("HTTP/1.1 200 Connection established\r\n\r\nearly");
  });

  it("connects only once the decision has come", async () => {
    let allow!: (decision: Decision) => void;
    const proxy = await startProxy(() => new Promise((resolve) => (allow = resolve)));
    const onConnection = vi.fn(echo);
    const reply = proxy.connect(`127.0.0.1:${await serve(tcpServer(onConnection))}`);
    await vi.waitUntil(() => allow, 60_000);
    expect(onConnection).not.toHaveBeenCalled();
    allow(NAMED);
    expect(await reply).toMatch(/^HTTP\/1.1 200/);
  });

  it("gives a refusal's reason in the status line and the body, as text", async () => {
    const proxy = await startProxy(() => ({ allowed: false, reason: "Not now.\r\nx-added: é" }));
    const [head = "", body] = (await proxy.connect(`127.0.0.1:${await freePort()}`)).split("\r\n\r\n");
    expect(head.split("\r\n")[0]).toBe("HTTP/1.1 403 Not now. x-added:  ");
    expect(body).toBe("Not now.\r\nx-added: é\n");
  });

  it.each([
    ["LocalHost.", "localhost"],
    ["0x7f.1", "127.0.0.1"],
    ["2130706433", "127.0.0.1"],
    ["[::ffff:127.0.0.1]", "::ffff:7f00:1"],
  ])("knows %s as %s, and refuses it unless it is named", async (spelling, host) => {
    const proxy = await startProxy(() => ({ allowed: true, named: false }));
    const onConnection = vi.fn(echo);
    const port = await serve(tcpServer(onConnection));
    expect(await proxy.connect(`${spelling}:${port}`)).toMatch(/^HTTP\/1.1 403 .*local or private/);
    expect(await proxy.send(get(`http://${spelling}:${port}/`))).toMatch(/^HTTP\/1.1 403 .*local or private/);
    expect(proxy.decide.mock.calls).toEqual([
      [host, port],
      [host, port],
    ]);
    expect(onConnection).not.toHaveBeenCalled();
  });

  it("asks nobody about what is not a host and port", async () => {
    const proxy = await startProxy(() => ({ allowed: false, reason: "No." }));
    for (const target of ["localhost", "localhost:0", "*.test:443", "a@localhost:443", "a..test:443"]) {
      expect(await proxy.connect(target)).toMatch(/^HTTP\/1.1 400/);
    }
    expect(await proxy.send(get("/", "host: localhost\r\nconnection: close\r\n"))).toMatch(/^HTTP\/1.1 400/);
    expect(proxy.decide).not.toHaveBeenCalled();
  });

  it("says why a host could not be reached", async () => {
    const proxy = await startProxy(() => NAMED);
    expect(await proxy.connect(`127.0.0.1:${await freePort()}`)).toMatch(/^HTTP\/1.1 502 .*ECONNREFUSED/);
  });
});

describe("plain HTTP", () => {
  it("judges each request of a connection on its own host", async () => {
    const [open, closed] = [await startSite(), await startSite()];
    const proxy = await startProxy((_, port) =>
      port === open.port ? NAMED : { allowed: false, reason: "No." },
    );
    const replies = await proxy.send(
      get(`http://127.0.0.1:${open.port}/one?a=%2e`, "") +
        get(`http://127.0.0.1:${closed.port}/`, `host: 127.0.0.1:${open.port}\r\n`) +
        get(`http://127.0.0.1:${open.port}`),
    );
    expect(replies.match(/HTTP\/1.1 .*/g)).toEqual([
      "HTTP/1.1 200 OK",
      "HTTP/1.1 403 No.",
      "HTTP/1.1 200 OK",
    ]);
    expect(open.seen.map(({ url }) => url)).toEqual(["/one?a=%2e", "/"]);
    expect(closed.seen).toEqual([]);
  });

  it("sends the judged host, and no header that was meant for one hop", async () => {
    const site = await startSite();
    const proxy = await startProxy(() => NAMED);
    const headers =
      "host: other.test\r\nconnection: close, x-hop\r\nx-hop: 1\r\nproxy-authorization: x\r\nx-kept: 1\r\n";
    const reply = await proxy.send(get(`http://127.0.0.1:${site.port}/`, headers));
    expect(site.seen[0]?.headers).toEqual({
      host: `127.0.0.1:${site.port}`,
      "x-kept": "1",
      connection: "close",
    });
    expect(reply).toMatch(/set-cookie: a=1\r\nset-cookie: b=2\r\n[^]*the page/);
    expect(reply).not.toMatch(/x-hop/);
  });

  it("keeps a body a body, even when it looks like a request", async () => {
    const site = await startSite();
    const proxy = await startProxy(() => NAMED);
    const url = `http://127.0.0.1:${site.port}/`;
    const body = get("/second", "host: other.test\r\n");
    await proxy.send(
      `${get(url, "transfer-encoding: chunked\r\n")}${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n` +
        get(url, `content-length: ${body.length}\r\nconnection: close, content-length\r\n`) +
        body,
    );
    expect(site.seen.map((request) => request.body)).toEqual([body, body]);
  });

  it("cuts the reply short when the server does", async () => {
    const proxy = await startProxy(() => NAMED);
    const port = await serve(
      tcpServer((socket) => socket.end("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n")),
    );
    expect(await proxy.send(get(`http://127.0.0.1:${port}/`, ""))).not.toMatch(/0\r\n\r\n$/);
  });

  it("lets go of the server when the client goes", async () => {
    const proxy = await startProxy(() => NAMED);
    const server = tcpServer(() => undefined);
    const client = connectTo(proxy.port);
    client.write(get(`http://127.0.0.1:${await serve(server)}/`));
    const [socket] = await once(server, "connection");
    await once(socket, "data");
    client.destroy();
    await expect(once(socket, "end")).resolves.toEqual([]);
  });
});

describe("an upstream proxy", () => {
  const login = `Basic ${btoa("me:p@ssword")}`;

  async function behindUpstream() {
    const upstream = await startSite();
    const address = `http://me:p%40ssword@127.0.0.1:${upstream.port}`;
    return { upstream, proxy: await startProxy(() => NAMED, { HTTPS_PROXY: address, http_proxy: address }) };
  }

  it("gets CONNECT with the credentials", async () => {
    const { upstream, proxy } = await behindUpstream();
    upstream.server.on("connect", ({ url, headers }, client) => {
      client.end(`HTTP/1.1 200 OK\r\n\r\n${url} ${headers["proxy-authorization"]}`);
    });
    expect((await proxy.connect("site.test:443")).split("\r\n\r\n")[1]).toBe(`site.test:443 ${login}`);
  });

  it("gets plain requests whole", async () => {
    const { upstream, proxy } = await behindUpstream();
    expect(await proxy.send(get("http://site.test/page"))).toContain("the page");
    expect(upstream.seen).toMatchObject([
      { url: "http://site.test/page", headers: { "proxy-authorization": login } },
    ]);
  });

  it("is named when it refuses", async () => {
    const { upstream, proxy } = await behindUpstream();
    upstream.server.on("connect", (_, client) => client.end("HTTP/1.1 407 Who?\r\n\r\n"));
    expect(await proxy.connect("site.test:443")).toMatch(/^HTTP\/1.1 502 .*proxy .* login \(407\)/);
  });
});
