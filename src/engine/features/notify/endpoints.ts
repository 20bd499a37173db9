import { messageOf } from "../../../protocol/failure.ts";
import type { EndpointKind } from "../../base/config/schema.ts";
import type { Route } from "../../services/network/dial.ts";
import { CertificateError, ProxyError } from "../../services/network/errors.ts";
import { send } from "../../services/network/http.ts";

const TIMEOUT_MS = 10_000;

const NTFY_TAGS: Record<Notification["event"], string> = {
  approval: "raised_hand",
  waiting: "raised_hand",
  paused: "pause_button",
  done: "white_check_mark",
  failed: "x",
  cancelled: "no_entry_sign",
  test: "checkered_flag",
};

const FORMATS: Record<EndpointKind, (notification: LinkedNotification) => Post> = {
  // In the query, since a header cannot hold every character.
  ntfy: ({ event, title, message, url }) => ({
    query: {
      title,
      tags: NTFY_TAGS[event],
      priority: ["approval", "waiting", "paused"].includes(event) ? "high" : "default",
      ...(url && { click: url }),
    },
    type: "text/plain; charset=utf-8",
    body: message,
  }),
  slack: ({ title, message, url }) => ({
    type: "application/json",
    body: JSON.stringify({
      text: `${url ? `<${url}|${title}>` : title}\n${slackText(message)}`,
      unfurl_links: false,
    }),
  }),
  webhook: (notification) => ({ type: "application/json", body: JSON.stringify(notification) }),
};

/**
 * It goes through other people's servers to a locked screen. So it holds the task's title and pitwall's
 * own words, and never a command, an output or anything else that an agent wrote.
 */
export interface Notification {
  event: "approval" | "waiting" | "paused" | "done" | "failed" | "cancelled" | "test";
  task: string | null;
  project: string | null;
  title: string;
  message: string;
}

/** `url` opens the task on the phone page, while that is on. */
export type LinkedNotification = Notification & { url: string | null };

interface Post {
  query?: Record<string, string>;
  type: string;
  body: string;
}

/** Returns null once delivered. A problem never quotes the address, whose path is its secret. */
export async function post(
  route: Route,
  kind: EndpointKind,
  address: string,
  notification: LinkedNotification,
): Promise<{ problem: string; isTransient: boolean } | null> {
  const { query = {}, type, body } = FORMATS[kind](notification);
  const url = new URL(address);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await send(route, {
      url,
      method: "POST",
      headers: { "content-type": type },
      body,
      signal,
    });
    const { statusCode: status = 500 } = response.resume();
    return status < 300
      ? null
      : { problem: `${url.host} answered ${status}.`, isTransient: status === 429 || status >= 500 };
  } catch (error) {
    if (error instanceof CertificateError || error instanceof ProxyError)
      return { problem: error.message, isTransient: false };
    return { problem: `${url.host} did not answer (${messageOf(error)}).`, isTransient: true };
  }
}

/** Otherwise a title could hold a link, or call a whole channel. */
function slackText(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
