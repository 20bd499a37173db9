// HTTP servers on loopback, made of the SDK's own parts.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { onTestFinished } from "vitest";

/** Returns its origin. */
export async function serve(handler) {
  const http = createServer(handler).listen(0, "127.0.0.1");
  await once(http, "listening");
  onTestFinished(() => http.close().closeAllConnections());
  return `http://127.0.0.1:${http.address().port}`;
}

/** Each tool is a function that gives a text, and is marked read-only. */
export function withTools(server, tools) {
  for (const [name, run] of Object.entries(tools))
    server.registerTool(name, { annotations: { readOnlyHint: true } }, async (extra) => ({
      content: [{ type: "text", text: await run(extra) }],
    }));
  return server;
}

/**
 * A server behind OAuth, whose person agrees at once and whose refresh tokens are good once. `whoami` answers with
 * the token, and `publish` needs the scope "write". With `clients`, it takes no registration.
 */
export async function guardedServer({ clients: known } = {}) {
  const app = createMcpExpressApp();
  const origin = await serve(app);
  const clients = new Map(known?.map((client) => [client.client_id, client]));
  const [codes, access, refresh] = [new Map(), new Map(), new Map()];
  const seen = { issued: [], refreshes: 0, published: 0, resources: new Set(), isDown: false };

  function issue(scopes, resource) {
    const tokens = { access_token: randomUUID(), refresh_token: randomUUID() };
    access.set(tokens.access_token, scopes);
    refresh.set(tokens.refresh_token, scopes);
    seen.issued.push(...Object.values(tokens));
    seen.resources.add(String(resource));
    return { ...tokens, token_type: "bearer", expires_in: 3600 };
  }
  const provider = {
    clientsStore: {
      getClient: (id) => clients.get(id),
      ...(!known && { registerClient: (client) => (clients.set(client.client_id, client), client) }),
    },
    authorize(_client, params, response) {
      const code = randomUUID();
      codes.set(code, params);
      response.redirect(`${params.redirectUri}?${new URLSearchParams({ code, state: params.state })}`);
    },
    challengeForAuthorizationCode: (_client, code) => codes.get(code).codeChallenge,
    exchangeAuthorizationCode: (_client, code, _verifier, _uri, resource) =>
      issue(codes.get(code).scopes, resource),
    exchangeRefreshToken(_client, token, _scopes, resource) {
      if (seen.isDown) throw new Error("Down.");
      seen.refreshes++;
      const scopes = refresh.get(token);
      if (!refresh.delete(token)) throw new InvalidGrantError("Used already.");
      return issue(scopes, resource);
    },
    verifyAccessToken(token) {
      if (!access.has(token)) throw new InvalidTokenError("Expired.");
      return { token, clientId: "", scopes: access.get(token), expiresAt: Date.now() / 1000 + 60 };
    },
    revokeToken: (_client, { token }) => access.delete(token) || refresh.delete(token),
  };

  const url = `${origin}/mcp`;
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl: new URL(url) }));
  const needing = (scope) =>
    requireBearerAuth({
      verifier: provider,
      requiredScopes: [scope],
      resourceMetadataUrl: `${origin}/.well-known/oauth-protected-resource/mcp`,
    });
  app.post(
    "/mcp",
    (request, response, next) =>
      needing(request.body.params?.name === "publish" ? "write" : "read")(request, response, next),
    async (request, response) => {
      const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
      const tools = {
        whoami: ({ authInfo }) => authInfo.token,
        publish: () => `Published ${++seen.published}.`,
      };
      await withTools(new McpServer({ name: "guarded", version: "1" }), tools).connect(transport);
      await transport.handleRequest(request, response, request.body);
    },
  );
  return Object.assign(seen, { url, access, refresh });
}

/** Plays the browser up to the redirect, and returns the address that it is sent back to. */
export async function agree(url) {
  return (await fetch(url, { redirect: "manual" })).headers.get("location");
}
