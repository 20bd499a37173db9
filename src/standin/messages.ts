// Anthropic's own front on the Messages service. The demo starts it from here, and so ships no other provider.
import { notImplemented, Refusal } from "./errors.ts";
import { bearerToken, type Front, host, type HostOptions, type StandIn } from "./host.ts";
import { retryAfterHeader } from "./responder.ts";
import { messagesEncoding } from "./response.ts";
import { MessagesService } from "./service.ts";
import { checkVersion } from "./validation.ts";

export interface MessagesOptions extends HostOptions {
  /** Plays a key that belongs to no workspace, so that every request must name this one. */
  workspaceId?: string;
}

export function startMessagesStandIn(options: MessagesOptions): Promise<StandIn> {
  return host(messagesFront(options), options);
}

export function messagesFront(options: MessagesOptions): Front {
  const { apiKey, workspaceId } = options;
  const service = new MessagesService(options);
  return {
    model: "claude-opus-5-6",
    variables: (url, key) => ({ ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: url }),

    authenticate({ headers }) {
      const [key, bearer] = [headers["x-api-key"], bearerToken(headers)];
      if (!key && !bearer) throw new Refusal("x-api-key header is required", 401);
      if (apiKey !== undefined) {
        if (key && key !== apiKey) throw new Refusal("invalid x-api-key", 401);
        if (bearer && bearer !== apiKey) throw new Refusal("Invalid bearer token", 401);
      }
      const workspace = headers["anthropic-workspace-id"];
      if (workspaceId === undefined || workspace === workspaceId) return;
      if (workspace) throw new Refusal(`Workspace \`${String(workspace)}\` not found.`, 404);
      throw new Refusal(
        "anthropic-workspace-id is required when authenticating with an identity-linked API key; send the id of the workspace this request acts in.",
      );
    },

    async serve(exchange) {
      const { route, body, headers, responder } = exchange;
      checkVersion(headers);
      if (route === "POST /v1/messages/count_tokens")
        return responder.json(service.countTokens(body, headers));
      if (route !== "POST /v1/messages") throw new Refusal(notImplemented(route), 404);
      exchange.record({ prompt: body });
      const answer = await service.create(body, headers, responder.signal);
      exchange.record({ usage: answer.usage });
      await responder.answer(answer, messagesEncoding(answer));
    },

    errorResponse: (error, requestId) => ({
      status: error.status,
      body: error.body(requestId),
      headers: retryAfterHeader(error),
    }),

    responseHeaders(status, requestId) {
      const headers: Record<string, string> = { "request-id": requestId };
      if (status !== 200 && status !== 429) return headers;
      for (const { name, limit, remaining, resetAt } of service.limiter.levels()) {
        headers[`anthropic-ratelimit-${name}-limit`] = String(limit);
        headers[`anthropic-ratelimit-${name}-remaining`] = String(remaining);
        headers[`anthropic-ratelimit-${name}-reset`] = new Date(resetAt).toISOString();
      }
      return headers;
    },
  };
}
