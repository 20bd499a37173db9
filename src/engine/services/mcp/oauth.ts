// OAuth for HTTP servers, on the SDK's steps. Only the person's commands begin a sign-in; a task uses and renews one.
import { randomUUID } from "node:crypto";
import {
  auth,
  computeScopeUnion,
  extractWWWAuthenticateParams,
  type FetchLike,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  OAuthError,
  refreshAuthorization,
  selectClientAuthMethod,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../../protocol/failure.ts";
import { shorten } from "../../../protocol/text.ts";
import { Refusal, type Target } from "../network/dial.ts";
import { endpointOf, formatEndpoint, matchesHost } from "../network/hosts.ts";
import { bodyOf, fetchVia, headersOf, outgoingOf, send } from "../network/http.ts";
import type { RemoteServer } from "./entries.ts";
import { type Challenge, type Grant, SignInNeeded, type SignIns } from "./sign-ins.ts";

const REQUEST_MS = 30_000;
const MAX_RESPONSE_BYTES = 2 ** 20;
/** How long the person has in the browser. */
const PENDING_MS = 15 * 60_000;
/** The part of a token's life after which it is renewed. */
const RENEWAL_POINT = 0.9;
/** Errors that say nothing about the grant itself. */
const PASSING_ERRORS = ["server_error", "temporarily_unavailable", "too_many_requests"];

/** Returns the address to open, and leaves the rest of the sign-in in `signIns.pending`. */
export async function beginSignIn(
  server: RemoteServer,
  signIns: SignIns,
  freePort: number,
): Promise<{ url: string; port: number }> {
  if (!server.oauth)
    throw new Error("Its entry has an Authorization header or a login. Remove that to use OAuth.");
  const { clientId, callbackPort: port = freePort, scopes } = server.oauth;
  const { grant, challenge: remembered } = signIns.get(server.url);
  const asked = await probe(server);
  const metadataUrl = asked?.resourceMetadataUrl ?? remembered?.resourceMetadataUrl;
  const options = {
    serverUrl: server.url,
    resourceMetadataUrl: metadataUrl ? new URL(metadataUrl) : undefined,
    scope: computeScopeUnion([scopes ?? asked?.scope].flat().join(" "), grant?.scope, remembered?.scope),
    fetchFn: guardedFetch(server),
  };
  // Clients that people have registered for other programs name localhost.
  const flow = new Flow(server, `http://${clientId ? "localhost" : "127.0.0.1"}:${port}/callback`, grant);
  await auth(flow, options).catch((error: unknown) => {
    throw new Error(flow.explain(error, Boolean(asked ?? remembered)));
  });
  const { url } = flow;
  if (!url) throw new Error("It named no address to sign in at.");
  targetOf(server, url);

  const state = flow.state();
  setTimeout(() => signIns.pending.delete(state), PENDING_MS).unref();
  signIns.pending.set(state, async (query) => {
    signIns.pending.delete(state);
    const authorizationCode = query.get("code");
    if (!authorizationCode)
      throw new Error(
        `The server answered ${JSON.stringify(shorten(query.get("error") ?? "with no code", 100))}.`,
      );
    await auth(flow, { ...options, authorizationCode, iss: query.get("iss") ?? undefined });
    await signIns.update(server.url, () => ({ grant: flow.grant() }));
  });
  return { url: url.href, port };
}

/** Forgets the tokens, and asks the server to revoke them. Returns what happened, in a sentence. */
export async function signOut(server: RemoteServer, signIns: SignIns): Promise<string> {
  let summary = `You were not signed in to ${server.name}.`;
  await signIns.update(server.url, async ({ grant }) => {
    if (!grant) return {};
    const isRevoked = await revoke(server, grant).catch(() => false);
    summary = `Signed out of ${server.name}.${isRevoked ? "" : " It did not revoke the tokens, so end pitwall's access in its own settings too."}`;
    return {};
  });
  return summary;
}

/** For requests to the server itself. One that is refused with 401 has not run, so it is sent again with a new token. */
export function signedInFetch(server: RemoteServer, signIns: SignIns): FetchLike {
  const plain = fetchVia(server.route);
  if (!server.oauth) return plain;
  return async (address, init) => {
    const sendWith = (grant: Grant | undefined): Promise<Response> => {
      const headers = new Headers(init?.headers);
      if (grant) headers.set("authorization", `Bearer ${grant.accessToken}`);
      return plain(address, { ...init, headers });
    };
    let { grant } = signIns.get(server.url);
    if (grant?.refreshToken && Date.now() >= (grant.renewAt ?? Infinity))
      grant = await renew(server, signIns, grant);
    let response = await sendWith(grant);
    if (response.status === 401 && grant) {
      const renewed = await renew(server, signIns, grant);
      if (renewed) response = await discard(response).then(() => sendWith(renewed));
    }
    const challenge = challengeIn(response);
    if (!challenge) return response;
    await discard(response);
    throw new SignInNeeded(server.name, challenge);
  };
}

/** The grant that follows `stale`, which another agent may have fetched already. Undefined when there is none. */
async function renew(server: RemoteServer, signIns: SignIns, stale: Grant): Promise<Grant | undefined> {
  const renewed = await signIns.update(server.url, async (current) => {
    if (current.grant !== stale) return current;
    const ended = {
      challenge: { status: 401, scope: computeScopeUnion(stale.scope, current.challenge?.scope) },
    };
    if (!stale.refreshToken) return ended;
    try {
      const tokens = await refreshAuthorization(stale.issuer, {
        metadata: {
          issuer: stale.issuer,
          authorization_endpoint: stale.issuer,
          response_types_supported: ["code"],
          token_endpoint: stale.tokenEndpoint,
          token_endpoint_auth_methods_supported: stale.authMethods,
        },
        clientInformation: stale.client,
        refreshToken: stale.refreshToken,
        resource: stale.resource,
        fetchFn: guardedFetch(server),
      });
      return { ...current, grant: { ...stale, ...tokensOf(tokens, stale.scope) } };
    } catch (error) {
      if (error instanceof OAuthError && !PASSING_ERRORS.includes(error.code)) return ended;
      throw new RenewalFailed(
        `Its sign-in could not be renewed, and is kept for the next try: ${messageOf(error)}`,
      );
    }
  });
  return renewed.grant;
}

/** The request that needed the new token was not sent, or was refused. */
export class RenewalFailed extends Error {}

/** One sign-in's state, which the SDK reads and fills in. */
class Flow implements OAuthClientProvider {
  url: URL | undefined;
  readonly #state = randomUUID();
  #client: StoredOAuthClientInformation | undefined;
  #discovery: OAuthDiscoveryState | undefined;
  #resource: string | undefined;
  #tokens: StoredOAuthTokens | undefined;
  #verifier = "";

  constructor(
    private readonly server: RemoteServer,
    readonly redirectUrl: string,
    private readonly earlier: Grant | undefined,
  ) {}

  get clientMetadata(): OAuthClientProvider["clientMetadata"] {
    return {
      client_name: "pitwall",
      redirect_uris: [this.redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    };
  }

  /** Without a configured client, each sign-in registers anew, since its port is new. */
  clientInformation(context?: { issuer: string }): StoredOAuthClientInformation | undefined {
    const { clientId, clientSecret } = this.server.oauth ?? {};
    if (!clientId) return this.#client;
    if (this.earlier?.client.client_id === clientId && this.earlier.issuer !== context?.issuer)
      throw new Error(
        `It now names ${context?.issuer} to sign in at, and your client belongs to ${this.earlier.issuer}. If that is right, sign out first.`,
      );
    return (this.#client = {
      client_id: clientId,
      client_secret: clientSecret || undefined,
      issuer: context?.issuer,
    });
  }

  state = (): string => this.#state;
  /** None, so that the SDK asks the person, and does not renew an earlier grant. */
  tokens = (): undefined => undefined;
  codeVerifier = (): string => this.#verifier;
  discoveryState = (): OAuthDiscoveryState | undefined => this.#discovery;
  saveClientInformation = (client: StoredOAuthClientInformation): void => void (this.#client = client);
  saveDiscoveryState = (discovery: OAuthDiscoveryState): void => void (this.#discovery = discovery);
  saveResourceUrl = (resource: string): void => void (this.#resource = resource);
  saveCodeVerifier = (verifier: string): void => void (this.#verifier = verifier);
  saveTokens = (tokens: StoredOAuthTokens): void => void (this.#tokens = tokens);
  redirectToAuthorization = (url: URL): void => void (this.url = url);
  /** Its warnings quote the server, and would go to the engine's log unmasked. */
  readonly sdkLogger = { warn: (): void => undefined };

  grant(): Grant {
    if (!this.#discovery || !this.#client || !this.#tokens) throw new Error("The server gave no token.");
    const { authorizationServerUrl: base, authorizationServerMetadata: metadata } = this.#discovery;
    const { client_id, client_secret } = this.#client;
    const authMethods = metadata?.token_endpoint_auth_methods_supported ?? [];
    return {
      issuer: metadata?.issuer ?? base,
      tokenEndpoint: metadata?.token_endpoint ?? new URL("/token", base).href,
      revocationEndpoint:
        metadata && "revocation_endpoint" in metadata ? String(metadata.revocation_endpoint) : undefined,
      authMethods,
      client: {
        client_id,
        client_secret,
        token_endpoint_auth_method: selectClientAuthMethod(this.#client, authMethods),
      },
      resource: this.#resource,
      ...tokensOf(this.#tokens, this.url?.searchParams.get("scope") ?? undefined),
    };
  }

  /** Why the first half failed. `wasAsked`: the server has refused a request for want of a sign-in. */
  explain(error: unknown, wasAsked: boolean): string {
    const reason = shorten(messageOf(error), 500);
    // `guardedFetch` throws these.
    if (!this.#discovery || this.#client || error instanceof TypeError) return reason;
    if (!this.#discovery.authorizationServerMetadata)
      return wasAsked
        ? 'It names no OAuth server. If it takes a key, give that in its "headers".'
        : "It asks for no sign-in.";
    if (!/dynamic client registration/i.test(reason)) return reason;
    return `${reason}. Register a client with it for http://localhost:PORT/callback, and add "oauth": {"clientId": "ID", "callbackPort": PORT} to its entry.`;
  }
}

function tokensOf(
  { access_token, refresh_token, expires_in, scope }: StoredOAuthTokens,
  requestedScope: string | undefined,
): Pick<Grant, "accessToken" | "refreshToken" | "renewAt" | "scope"> {
  return {
    accessToken: access_token,
    refreshToken: refresh_token,
    renewAt: expires_in ? Date.now() + expires_in * 1000 * RENEWAL_POINT : undefined,
    scope: scope ?? requestedScope,
  };
}

/** What the server says to a request without a token. */
async function probe({ route, url, headers, isSse }: RemoteServer): Promise<Challenge | undefined> {
  const response = await fetchVia(route)(url, {
    headers: {
      ...headers,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    },
    ...(!isSse && { method: "POST", body: JSON.stringify({ jsonrpc: "2.0", id: 0, method: "ping" }) }),
    redirect: "manual",
    signal: AbortSignal.timeout(REQUEST_MS),
  });
  await discard(response);
  return challengeIn(response);
}

function challengeIn(response: Response): Challenge | undefined {
  const { status } = response;
  const { error, scope, resourceMetadataUrl } = extractWWWAuthenticateParams(response);
  if (status !== 401 && !(status === 403 && error === "insufficient_scope")) return undefined;
  return { status, scope, resourceMetadataUrl: resourceMetadataUrl?.href };
}

async function discard(response: Response): Promise<void> {
  await response.body?.cancel();
}

/** RFC 7009, for which the SDK has no client. */
async function revoke(server: RemoteServer, grant: Grant): Promise<boolean> {
  const { revocationEndpoint, client, refreshToken, accessToken } = grant;
  if (!revocationEndpoint) return false;
  const { client_id, client_secret, token_endpoint_auth_method: method } = client;
  const isBasic = method === "client_secret_basic";
  const headers = new Headers(
    isBasic ? { authorization: `Basic ${btoa(`${client_id}:${client_secret}`)}` } : {},
  );
  const login = isBasic ? {} : { client_id, ...(client_secret && { client_secret }) };
  const answers = [refreshToken ?? [], accessToken].flat().map((token) =>
    guardedFetch(server)(revocationEndpoint, {
      method: "POST",
      headers,
      body: new URLSearchParams({ token, ...login }),
    }),
  );
  // Some revoke only refresh tokens.
  const [first] = await Promise.all(answers);
  return first?.ok === true;
}

/**
 * For the addresses that a server's metadata names. None gets the entry's headers, and no redirect is followed
 * unchecked. It fails with a TypeError, as `fetch` does, since the SDK's discovery passes over any other error.
 */
function guardedFetch(server: RemoteServer): FetchLike {
  return async (address, init) => {
    const outgoing = await outgoingOf(address, { ...init, signal: AbortSignal.timeout(REQUEST_MS) });
    const target = targetOf(server, outgoing.url);
    try {
      const incoming = await send(server.route, outgoing, { target });
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of bodyOf(incoming) as AsyncIterable<Buffer>) {
        if ((size += chunk.length) > MAX_RESPONSE_BYTES) throw new Error("its answer is over 1 MB");
        chunks.push(chunk);
      }
      return new Response(size > 0 ? Buffer.concat(chunks) : null, {
        status: incoming.statusCode,
        headers: headersOf(incoming),
      });
    } catch (error) {
      const host = formatEndpoint(target);
      const problem =
        error instanceof Refusal
          ? `It names ${host}, a local or private address. ${allowing(host)}`
          : `${host} failed: ${messageOf(error)}`;
      throw new TypeError(problem, { cause: error });
    }
  };
}

/** Only a host that the person chose may be private, or be reached without TLS. */
function targetOf({ url: own, oauth }: RemoteServer, url: URL): Target {
  const endpoint = endpointOf(url);
  if (!endpoint)
    throw new TypeError(`It names ${shorten(url.href, 100)}, which is not an http or https address.`);
  const named =
    url.origin === own.origin ||
    (oauth?.privateHosts ?? []).some((pattern) => matchesHost(pattern, endpoint.host, endpoint.port));
  if (!named && url.protocol !== "https:")
    throw new TypeError(`It names ${url.origin}, which has no TLS. ${allowing(formatEndpoint(endpoint))}`);
  return { ...endpoint, named };
}

function allowing(host: string): string {
  return `If that host is yours, add "oauth": {"privateHosts": ["${host}"]} to the server's entry.`;
}
