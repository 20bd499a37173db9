// The model service's side of the gateway: the real key goes out here, and nothing that holds it comes back.
import type { IncomingHttpHeaders } from "node:http";
import type { BoundModel } from "../../../protocol/models.ts";
import { parseJson } from "../../base/json.ts";
import { type Access, withLogin } from "../../services/model/access.ts";
import { classifyError } from "../../services/model/ai-sdk/errors.ts";
import { withoutCredentials } from "../../services/model/errors.ts";
import { type Delivery, httpFetch } from "../../services/model/http-fetch.ts";
import { labelsOf, providerOf, withoutValues } from "../../services/model/models.ts";
import type { Address, ModelError } from "../../services/model/provider.ts";
import { routeOf } from "../../services/network/settings.ts";
import type { RuntimeContext } from "../runtime.ts";

/**
 * What a caller may tell the service. No credential, cookie or choice of account is among them, nor `x-codex-exclude`,
 * which can take the usage out of a reply.
 */
const CALLER_HEADER =
  /^(accept|user-agent|anthropic-(version|beta)|openai-beta|originator|(session|thread)[-_]id|x-app|x-claude-code-session-id|x-client-request-id|x-codex-(?!exclude).*|x-openai-(subagent|internal-codex-responses-lite))$/;
/** What a client needs to read a reply and to pace itself. */
const SERVICE_HEADER =
  /^(content-type|(x-)?request-id|retry-after(-ms)?|x-should-retry|(anthropic|x)-ratelimit-.*|openai-model|x-codex-turn-state|x-reasoning-included)$/;

export class Upstream {
  readonly #address: Address;
  readonly #fetch: typeof fetch;

  constructor(
    private readonly context: RuntimeContext,
    readonly model: BoundModel,
    private readonly access: Access,
  ) {
    const { env, headers, login } = access;
    const address = providerOf(model).address?.({ env, headers, baseUrl: withLogin(model.baseUrl, login) });
    if (!address) throw new Error(`${model.provider} has no address for the gateway.`);
    this.#address = address;
    this.#fetch = httpFetch(routeOf(env), context.task.binding.model.idleSeconds, () => undefined);
  }

  /** It follows no redirect. */
  send(
    path: string,
    callers: IncomingHttpHeaders,
    init: { body: string; signal: AbortSignal; delivery: Delivery },
  ): Promise<Response> {
    const { baseUrl, headers: own } = this.#address;
    const { root, task } = this.context;
    const passed = Object.entries(callers).filter(([name]) => CALLER_HEADER.test(name));
    const betas = [callers["anthropic-beta"], own["anthropic-beta"]].filter(Boolean).join(",");
    const headers = {
      ...(Object.fromEntries(passed) as Record<string, string>),
      ...own,
      ...(betas && { "anthropic-beta": betas }),
      ...labelsOf({ purpose: "turn", task: root.alias, subtask: task.subtask }),
      "content-type": "application/json",
    };
    return this.#fetch(baseUrl + path, { ...init, method: "POST", headers });
  }

  headersOf({ headers }: Response): Record<string, string> {
    const passed = [...headers].filter(([name]) => SERVICE_HEADER.test(name));
    return Object.fromEntries(
      passed.filter(([name, value]) =>
        name === "content-type"
          ? /^[\w/+-]{1,30}(; ?charset=utf-8)?$/i.test(value)
          : this.hide(value) === value,
      ),
    );
  }

  /** Takes credentials out of the service's words. JSON stays JSON, and hides nothing in its escapes. */
  readonly hide = (text: string): string => {
    const plain = (words: string): string =>
      withoutCredentials(this.context.mask(withoutValues(words, this.access.hidden)));
    const value = parseJson(text);
    if (typeof value !== "object" || value === null) return plain(text);
    return this.context.mask(
      JSON.stringify(value, (_, part: unknown) => (typeof part === "string" ? plain(part) : part)),
    );
  };

  classify(error: unknown): ModelError {
    const classified = classifyError(this.model.provider, error);
    return { ...classified, reason: this.context.mask(withoutValues(classified.reason, this.access.hidden)) };
  }
}
