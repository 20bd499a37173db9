// Claude on Vertex AI, with the token service that its credentials file names.
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { notImplemented, Refusal } from "../errors.ts";
import { bearerToken, DEFAULT_KEY, type Exchange, type Front, type HostOptions } from "../host.ts";
import { messagesEncoding } from "../response.ts";
import { MessagesService } from "../service.ts";
import { createMessage } from "./cloud.ts";
import { googleError } from "./gemini.ts";

const PROJECT = "stand-in-project";
const TOKEN_ROUTE = "POST /token";
const ROUTE =
  /^POST \/v1\/projects\/([^/]+)\/locations\/[^/]+\/publishers\/anthropic\/models\/([^/:]+):(rawPredict|streamRawPredict)$/;

export function vertexFront(options: HostOptions): Front {
  const service = new MessagesService(options);
  const refreshToken = options.apiKey ?? DEFAULT_KEY;
  const accessToken = `ya29.${createHash("sha256").update(refreshToken).digest("hex")}`;
  const folder = mkdtempSync(path.join(os.tmpdir(), "stand-in-vertex-"));

  function grantToken({ bytes, responder }: Exchange): void {
    const form = new URLSearchParams(bytes.toString());
    if (form.get("grant_type") === "refresh_token" && form.get("refresh_token") === refreshToken)
      return responder.json({ access_token: accessToken, token_type: "Bearer", expires_in: 3600 });
    responder.json({ error: "invalid_grant", error_description: "Token has been expired or revoked." }, 400);
  }

  return {
    model: "claude-opus-5-6",

    variables(url, key) {
      // Of Google's kinds of credential, this one is renewed at the address in the file, and nowhere else.
      const credentials = {
        ...{ type: "external_account_authorized_user", token_url: `${url}/token`, refresh_token: key },
        ...{ client_id: "stand-in", client_secret: "client-secret-of-the-stand-in" },
      };
      const file = path.join(folder, "credentials.json");
      writeFileSync(file, JSON.stringify(credentials));
      return {
        GOOGLE_APPLICATION_CREDENTIALS: file,
        ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
        ANTHROPIC_VERTEX_PROJECT_ID: PROJECT,
        CLOUD_ML_REGION: "global",
        // Without these two, Google's library asks gcloud and the metadata server for the project.
        GOOGLE_CLOUD_PROJECT: PROJECT,
        METADATA_SERVER_DETECTION: "none",
      };
    },

    // The key also serves as an access token, for a client that is handed one.
    authenticate({ route, headers }) {
      if (route !== TOKEN_ROUTE && ![accessToken, refreshToken].includes(bearerToken(headers) ?? ""))
        throw new Refusal(
          "Request had invalid authentication credentials. Expected OAuth 2 access token.",
          401,
        );
    },

    async serve(exchange) {
      if (exchange.route === TOKEN_ROUTE) return grantToken(exchange);
      const [, project, id = "", action] = ROUTE.exec(exchange.route) ?? [];
      if (!project) throw new Refusal(notImplemented(exchange.route), 404);
      if (project !== PROJECT) throw new Refusal(`Permission denied on resource project ${project}.`, 403);
      const model = decodeURIComponent(id).replace(/@\d{8}$/, "");
      const answer = await createMessage(service, exchange, { model, stream: action === "streamRawPredict" });
      await exchange.responder.answer(answer, messagesEncoding(answer));
    },

    // Google answers for credentials, models and quotas, and Claude for the rest.
    errorResponse(error, requestId) {
      if (![401, 402, 403, 404, 429].includes(error.status))
        return { status: error.status, body: error.body(requestId) };
      const { status, body } = googleError(error);
      return { status, body: [body] };
    },
    responseHeaders: (_status, requestId) => ({ "request-id": requestId }),
    close: () => rmSync(folder, { recursive: true, force: true }),
  };
}
