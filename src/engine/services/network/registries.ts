import { unescape } from "node:querystring";
import { setTimeout as delay } from "node:timers/promises";
import type { Route } from "./dial.ts";
import { readPage } from "./http.ts";
import { endpointOf, isLocalHost } from "./hosts.ts";
import type { FetchPage, ToolSettings } from "./package-managers.ts";

const STEP_TIMEOUT_MS = 15_000;
/** An empty answer may only mean that the machine was busy or offline. */
const RETRY_MS = 60_000;

/** Answers of tools and registries, shared by all tasks. */
const answers = new Map<string, Promise<string[]>>();

const MAX_REDIRECTS = 3;
const MAX_PAGE_LENGTH = 2 ** 20;
const TIMEOUT_MS = 10_000;

const LOGIN = /(?<=:\/\/)([^\s/]*)@/g;

/**
 * Tests whether a host is a package registry, cheapest first: the person's settings, their tools' defaults, then
 * the registries' download hosts.
 */
export function recogniseRegistries(
  tools: ToolSettings[],
  env: Record<string, string>,
  route: Route,
): (host: string, port: number) => Promise<boolean> {
  const defaults = async ({ name, env: settings, defaults: ask }: ToolSettings): Promise<string[]> =>
    ask ? cachedAnswer([name, settings, env.PATH, env.HOME], ask) : [];

  const downloads = async (tool: ToolSettings): Promise<string[]> => {
    const ask = tool.downloads;
    if (!ask) return [];
    const registries = [...tool.registries, ...(await defaults(tool))].map(withoutCredentials);
    const found = registries.map((registry) =>
      cachedAnswer([registry], async () => {
        const urls = new Set(await ask(registry, pageFetcher(route)));
        return [...urls].filter((url) => mayLeadTo(registry, url));
      }),
    );
    return (await Promise.all(found)).flat();
  };

  return async (host, port) => {
    const includesIt = (urls: string[]): boolean =>
      urls.map(endpointOf).some((endpoint) => endpoint?.host === host && endpoint.port === port);
    return (
      tools.some((tool) => includesIt(tool.registries)) ||
      (await anyTrue(tools.map((tool) => defaults(tool).then(includesIt)))) ||
      anyTrue(tools.map((tool) => downloads(tool).then(includesIt)))
    );
  };
}

function pageFetcher(route: Route): FetchPage {
  return async (address) => {
    const limits = {
      accept: "text/html, */*",
      maxBytes: MAX_PAGE_LENGTH,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    };
    let url = new URL(address);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const endpoint = endpointOf(url);
      if (!endpoint) throw new Error("A registry's address must be an http or https one.");
      const { response, body } = await readPage(route, url, { ...endpoint, named: true }, limits);
      if (response.statusCode === 200) return { url: url.href, body: body.toString() };
      if (!response.headers.location) break;
      url = new URL(response.headers.location, url);
      if (!mayLeadTo(address, url.href)) break;
    }
    throw new Error("The registry did not give the page.");
  };
}

/** A registry may point at other servers, but at a local one only on its own host. */
function mayLeadTo(registry: string, url: string): boolean {
  const [from, to] = [endpointOf(registry), endpointOf(url)];
  return from !== null && to !== null && (from.host === to.host || !isLocalHost(to.host));
}

/** Takes the user and password out of every URL in a text. */
export function withoutCredentials(text: string): string {
  return text.replace(LOGIN, "");
}

/** The passwords of the URLs in a text, as written and decoded. A user with no password is a token. */
export function passwordsIn(text: string): string[] {
  return [...text.matchAll(LOGIN)].flatMap(([, login = ""]) => {
    const secret = login.slice(login.indexOf(":") + 1) || login.slice(0, -1);
    return [secret, unescape(secret)];
  });
}

function cachedAnswer(question: unknown[], ask: () => Promise<string[]>): Promise<string[]> {
  const key = JSON.stringify(question);
  const known = answers.get(key);
  if (known) return known;
  const answer = Promise.race([ask().catch(() => []), delay(STEP_TIMEOUT_MS, [], { ref: false })]);
  answers.set(key, answer);
  void answer.then((urls) => urls.length === 0 && setTimeout(() => answers.delete(key), RETRY_MS).unref());
  return answer;
}

/** Resolves as soon as one is true. */
function anyTrue(checks: Promise<boolean>[]): Promise<boolean> {
  return new Promise((resolve) => {
    void Promise.all(checks.map(async (check) => (await check) && resolve(true))).then(() => resolve(false));
  });
}
