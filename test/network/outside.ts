// A private CA, servers with its certificates, and a proxy that alone knows their made-up names.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import path from "node:path";
import { onTestFinished } from "vitest";
import { scratchFolder } from "../support/world.ts";

export const PASSWORD = "pr0xy/pass@word";
const NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];

export function privateCa() {
  const folder = scratchFolder();
  const openssl = (...args) => execFileSync("openssl", args, { cwd: folder, stdio: "pipe" });
  const read = (name) => readFileSync(path.join(folder, name));
  openssl("req", "-x509", ...NEW_KEY, "-subj", "/CN=Private CA", "-keyout", "ca.key", "-out", "ca.pem");
  return {
    file: path.join(folder, "ca.pem"),
    folder,
    issue(names = "DNS:service.test,IP:127.0.0.1", days = 1) {
      const subject = ["-subj", "/CN=server", "-addext", `subjectAltName=${names}`];
      openssl("req", "-new", ...NEW_KEY, ...subject, "-keyout", "server.key", "-out", "server.csr");
      const signer = ["-CA", "ca.pem", "-CAkey", "ca.key", "-copy_extensions", "copy", "-days", String(days)];
      return { cert: openssl("x509", "-req", "-in", "server.csr", ...signer), key: read("server.key") };
    },
  };
}

/** `url` has a name that only the proxy resolves, and `direct` the real address. */
export async function serve(answer, tls) {
  const server = tls ? createSecureServer(tls, answer) : createServer(answer);
  const [sockets, requests] = [[], []];
  server
    .on("connection", (socket) => sockets.push(socket))
    .on("request", (request) => requests.push(request));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  const [scheme, { port }] = [tls ? "https" : "http", server.address()];
  const [url, direct] = ["service.test", "127.0.0.1"].map((host) => `${scheme}://${host}:${port}`);
  return { server, sockets, requests, url, direct };
}

/** It wants a login, and takes every name for loopback. With `status`, it answers that to whoever has logged in. */
export async function upstreamProxy({ tls, status } = {}) {
  const asked = [];
  const refusal = ({ method, url, headers }) => {
    asked.push(`${method} ${url}`);
    return headers["proxy-authorization"] === `Basic ${btoa(`me:${PASSWORD}`)}` ? status : 407;
  };
  const { server, direct } = await serve((request, response) => {
    const refused = refusal(request);
    if (refused) return void response.writeHead(refused, { "content-type": "text/html" }).end("<p>No.");
    const { port, pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const options = { host: "127.0.0.1", port, path: pathname + search, method, headers, agent: false };
    request.pipe(
      forward(options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers))),
    );
  }, tls);
  server.on("connect", (request, client) => {
    const refused = refusal(request);
    client.on("error", () => undefined);
    if (refused) return void client.end(`HTTP/1.1 ${refused} No\r\n\r\n`);
    const target = connect(Number(request.url.split(":")[1]), "127.0.0.1").on("error", () =>
      client.destroy(),
    );
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(target).pipe(client);
  });
  const url = direct.replace("//", `//me:${encodeURIComponent(PASSWORD)}@`);
  return { asked, url, withoutLogin: direct, env: { HTTPS_PROXY: url, HTTP_PROXY: url } };
}
