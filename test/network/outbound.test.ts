import { once } from "node:events";
import { copyFileSync } from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { brotliCompressSync, createGzip } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { httpFetch } from "../../src/engine/services/model/http-fetch.ts";
import { CertificateError, ProxyError } from "../../src/engine/services/network/errors.ts";
import { fetchVia } from "../../src/engine/services/network/http.ts";
import { routeOf } from "../../src/engine/services/network/settings.ts";
import { scratchFolder } from "../support/world.ts";
import { PASSWORD, privateCa, serve, upstreamProxy } from "./outside.ts";

const echo = (request, response) => request.pipe(response.setHeader("content-type", "application/json"));
const modelFetch = (env, idleSeconds = 60) => httpFetch(routeOf(env), idleSeconds, () => undefined);
const post = async (env, url, body = "{}") => (await modelFetch(env)(url, { method: "POST", body })).text();
const failure = (work) =>
  work.then(
    () => expect.unreachable(),
    (error) => error,
  );

describe("a proxy", () => {
  test.each(["http", "https"])("that speaks %s carries many requests in one tunnel", async (scheme) => {
    const ca = privateCa();
    const service = await serve(echo, ca.issue());
    const proxy = await upstreamProxy({ tls: scheme === "https" && ca.issue() });
    const env = { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: ca.file };
    for (const body of ["1", "2", "3"]) expect(await post({ ...env }, service.url, body)).toBe(body);
    expect(proxy.asked).toEqual([`CONNECT ${new URL(service.url).host}`]);
    expect(service.requests[0].headers).not.toHaveProperty("proxy-authorization");
    expect(service.requests[0].socket.servername).toBe("service.test");
  });

  test("gets a plain request with its whole address, and none for loopback", async () => {
    const [service, proxy] = [await serve(echo), await upstreamProxy()];
    expect(await post(proxy.env, `${service.url}/v1?a=b`)).toBe("{}");
    expect(await post(proxy.env, service.direct)).toBe("{}");
    expect(proxy.asked).toEqual([`POST ${service.url}/v1?a=b`]);
  });

  test.each(["http", "https"])("that turns %s down is named, and its password is not", async (scheme) => {
    const url = `${scheme}://service.test:1`;
    const [proxy, strict, down] = await Promise.all(
      [undefined, 403, 503].map((status) => upstreamProxy({ status })),
    );
    const cases = [
      [proxy.withoutLogin, /wants a login \(407\)\. Write ALL_PROXY as/],
      [proxy.url.replace("me:", "you:"), /refused the login \(407\)/],
      [strict.url, /refuses to connect to service.test:1 \(403\).*NO_PROXY/],
      [proxy.url.replace("http:", "https:"), /does not speak TLS/],
      [proxy.url.replace("http:", "socks5:"), /ALL_PROXY is not an http or https address/],
      [`http://me:1/${PASSWORD}@127.0.0.1:1`, /percent-encoded/],
    ];
    for (const [ALL_PROXY, message] of cases) {
      const delivery = { accepted: false };
      const error = await failure(modelFetch({ ALL_PROXY })(url, { delivery }));
      expect(error).toBeInstanceOf(ProxyError);
      expect(error.message).toMatch(message);
      expect(inspect(error)).not.toMatch(/pr0xy|me:/);
      expect(delivery.accepted).toBe(false);
    }
    const outage = await modelFetch(down.env)(url).catch((error) => error);
    expect(outage).not.toBeInstanceOf(ProxyError);
    expect(outage.status ?? outage.message).toEqual(
      scheme === "http" ? 503 : expect.stringContaining("answered 503"),
    );
  });

  test("that is down is an outage, with the proxy's name", async () => {
    const { server, direct } = await serve(echo);
    await once(server.close(), "close");
    const error = await failure(post({ HTTPS_PROXY: direct }, "https://service.test"));
    expect(error).not.toBeInstanceOf(ProxyError);
    expect(error.message).toBe(`the proxy ${new URL(direct).host} did not answer: ECONNREFUSED`);
  });
});

describe("a certificate", () => {
  test("that is refused is named with its holder and the way out", async () => {
    const ca = privateCa();
    const trusting = { SSL_CERT_FILE: ca.file };
    const cases = [
      [ca.issue(), {}, /is not from a trusted CA.*NODE_EXTRA_CA_CERTS/],
      [ca.issue(undefined, -1), trusting, /has expired.*clock/],
      [ca.issue("DNS:other.test"), trusting, /is for another name/],
    ];
    vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
    onTestFinished(() => vi.unstubAllEnvs());
    for (const [tls, env, message] of cases) {
      const [service, plain, secure] = [
        await serve(echo, tls),
        await upstreamProxy(),
        await upstreamProxy({ tls }),
      ];
      for (const [proxy, holder] of [
        [plain, "of service.test "],
        [secure, "of the proxy 127.0.0.1:"],
      ]) {
        const error = await failure(post({ ...env, ...proxy.env }, service.url));
        expect(error).toBeInstanceOf(CertificateError);
        expect(error.message).toMatch(message);
        expect(error.message).toContain(holder);
      }
      expect([service.requests, secure.asked]).toEqual([[], []]);
    }
  });

  test("is trusted by the client that names its CA, as soon as the file is there, and by no other", async () => {
    const [ca, other] = [privateCa(), privateCa()];
    const { direct } = await serve(echo, ca.issue());
    const late = { NODE_EXTRA_CA_CERTS: path.join(scratchFolder(), "late.pem"), SSL_CERT_FILE: other.file };
    await expect(post(late, direct)).rejects.toThrow(CertificateError);
    copyFileSync(ca.file, late.NODE_EXTRA_CA_CERTS);
    for (const env of [late, { SSL_CERT_DIR: ca.folder }, { AWS_CA_BUNDLE: ca.file }])
      expect(await post(env, direct)).toBe("{}");
    await expect(post({ SSL_CERT_FILE: other.file }, direct)).rejects.toThrow(CertificateError);
  });
});

describe("a reply", () => {
  test.each([
    ["text/event-stream", false],
    ["text/event-stream", true],
    ["application/vnd.amazon.eventstream", false],
    ["application/x-ndjson", true],
  ])("of %s is read as it comes (gzip: %s)", async (type, isPacked) => {
    let body;
    const { direct } = await serve((_, response) => {
      response.writeHead(200, { "content-type": type, ...(isPacked && { "content-encoding": "gzip" }) });
      body = isPacked ? createGzip() : response;
      if (isPacked) body.pipe(response);
      body.write("first");
      body.flush?.();
    });
    const chunks = [];
    for await (const chunk of (await modelFetch({})(direct)).body)
      if (chunks.push(Buffer.from(chunk).toString()) === 1) body.end("last");
    expect(chunks).toEqual(["first", "last"]);
  });

  test("that is a compressed error is readable", async () => {
    const { direct } = await serve((_, response) =>
      response.writeHead(429, { "content-encoding": "br" }).end(brotliCompressSync('{"a":1}')),
    );
    expect(await (await modelFetch({})(direct)).json()).toEqual({ a: 1 });
  });

  test("that falls silent is given up, before its first byte or after, in a tunnel too", async () => {
    const [ca, proxy] = [privateCa(), await upstreamProxy()];
    const { url } = await serve(({ url }, response) => {
      if (url === "/after") response.writeHead(200, { "content-type": "text/event-stream" }).write(":\n");
    }, ca.issue());
    const send = modelFetch({ ...proxy.env, SSL_CERT_FILE: ca.file }, 0.3);
    await expect(send(`${url}/before`)).rejects.toThrow("silent for 0.3 s");
    await expect(send(`${url}/after`).then(({ body }) => text(body))).rejects.toThrow("silent for 0.3 s");
  });

  test("is waited for as long as is asked, on a new connection and on a pooled one", async () => {
    const { direct } = await serve((_, response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).end(),
    );
    for (const seconds of [1200, 30]) {
      const { body } = await modelFetch({}, seconds)(direct);
      expect(body.req.socket.timeout).toBe(seconds * 1000);
      await text(body);
    }
  });
});

test("a request is aborted while the proxy has yet to answer", async () => {
  const { server, direct } = await serve(echo);
  const stop = new AbortController();
  server.on("connect", () => stop.abort());
  const sent = modelFetch({ HTTPS_PROXY: direct })("https://service.test", { signal: stop.signal });
  await expect(sent).rejects.toMatchObject({ name: "AbortError" });
});

test("a connection that the server has closed is not used again", async () => {
  const service = await serve(echo);
  await post({}, service.direct);
  await once(service.sockets[0].end(), "close");
  expect(await post({}, service.direct)).toBe("{}");
});

test("a form and a Request are sent as fetch would send them", async () => {
  const { direct, requests } = await serve(echo);
  expect(await post({}, direct, new URLSearchParams({ a: "b c" }))).toBe("a=b+c");
  expect(requests[0].headers["content-type"]).toContain("x-www-form-urlencoded");
  const whole = new Request(direct, { method: "PUT", body: "é", headers: { "x-key": "k" } });
  expect(await (await modelFetch({})(whole)).text()).toBe("é");
  expect(requests[1]).toMatchObject({ method: "PUT", headers: { "x-key": "k", "content-length": "2" } });
});

test("no redirect takes a key or a body to another origin, or leaves TLS", async () => {
  const ca = privateCa();
  const [other, plain] = [await serve(echo, ca.issue()), await serve(echo)];
  const places = { "/here": "/end", "/away": other.direct, "/plain": plain.direct };
  const { direct, requests } = await serve((request, response) => {
    const location = places[request.url];
    return location ? response.writeHead(307, { location }).end() : echo(request, response);
  }, ca.issue());
  const env = { SSL_CERT_FILE: ca.file };
  const [send, headers] = [fetchVia(routeOf(env)), { authorization: "key", "x-api-key": "key" }];

  expect((await modelFetch(env)(`${direct}/away`, { headers })).status).toBe(307);
  expect((await send(`${direct}/away`, { method: "POST", body: "code" })).status).toBe(307);
  expect((await send(`${direct}/plain`)).status).toBe(307);
  expect([other.requests, plain.requests]).toEqual([[], []]);

  expect(await (await send(`${direct}/here`, { method: "POST", body: "code", headers })).text()).toBe("code");
  expect(requests.at(-1).headers).toMatchObject(headers);
  expect((await send(`${direct}/away`, { headers })).status).toBe(200);
  expect(Object.values(other.requests[0].headers)).not.toContain("key");
});
