import { setTimeout as delay } from "node:timers/promises";
import { withoutCredentials } from "../credentials.ts";
import type { Route } from "../dial.ts";
import { endpointOf } from "../hosts.ts";
import { mayLeadTo, pageFetcher } from "./fetch-page.ts";
import type { ToolSettings } from "./tool.ts";

const STEP_TIMEOUT_MS = 15_000;
/** An empty answer may only mean that the machine was busy or offline. */
const RETRY_MS = 60_000;

/** Answers of tools and registries, shared by all tasks. */
const answers = new Map<string, Promise<string[]>>();

/** Tries what costs least first: the person's settings, then their tools' defaults, then the registries' answers. */
export function recogniseRegistries(
  tools: ToolSettings[],
  env: Record<string, string>,
  route: Route,
): (host: string, port: number) => Promise<boolean> {
  const defaults = async ({ name, env: settings, defaults: ask }: ToolSettings): Promise<string[]> =>
    ask ? remembered([name, settings, env.PATH, env.HOME], ask) : [];

  const downloads = async (tool: ToolSettings): Promise<string[]> => {
    const ask = tool.downloads;
    if (!ask) return [];
    const registries = [...tool.registries, ...(await defaults(tool))].map(withoutCredentials);
    const found = registries.map((registry) =>
      remembered([registry], async () => {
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

function remembered(question: unknown[], ask: () => Promise<string[]>): Promise<string[]> {
  const key = JSON.stringify(question);
  const known = answers.get(key);
  if (known) return known;
  const answer = Promise.race([ask().catch(() => []), delay(STEP_TIMEOUT_MS, [], { ref: false })]);
  answers.set(key, answer);
  void answer.then((urls) => urls.length === 0 && setTimeout(() => answers.delete(key), RETRY_MS).unref());
  return answer;
}

/** Does not wait for the slow once one has said yes. */
function anyTrue(checks: Promise<boolean>[]): Promise<boolean> {
  return new Promise((resolve) => {
    void Promise.all(checks.map(async (check) => (await check) && resolve(true))).then(() => resolve(false));
  });
}
