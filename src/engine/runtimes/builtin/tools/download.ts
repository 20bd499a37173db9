import { messageOf } from "../../../../protocol/failure.ts";
import { type Fetched, httpGet, Refusal, type Target } from "../../../services/network/dial.ts";
import {
  endpointOf,
  hostRule,
  isLocalHost,
  isLoopbackHost,
  matchesHost,
} from "../../../services/network/hosts.ts";
import { discoverNetwork, type NetworkSettings } from "../../../services/network/settings.ts";
import { fetchRuleFor } from "../../../services/web/rules.ts";
import { decideHost } from "../../../workspace/network.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { ToolError } from "./tool.ts";

export const MAX_PAGE_MEGABYTES = 2;
const MAX_REDIRECTS = 5;
/** For each request, so that the wait for an approval does not count. */
const TIMEOUT_SECONDS = 30;
const REDIRECTS = [301, 302, 303, 307, 308];
const ACCEPT = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.1";

/** Follows redirects, and takes each address through the host rules. */
export async function download(
  job: TaskHandle,
  address: string,
  signal: AbortSignal,
): Promise<Fetched & { url: URL }> {
  const network = discoverNetwork(job.environment);
  let url = webAddress(address);
  let vouched = false;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    vouched ||= wasTyped(job, url);
    const fetched = await get(network, url, await targetOf(job, network, url, vouched, signal), signal);
    const { statusCode = 0, headers } = fetched.response;
    if (!REDIRECTS.includes(statusCode) || !headers.location) return { ...fetched, url };
    const next = webAddress(headers.location, url);
    vouched &&= next.host === url.host;
    url = next;
  }
  throw new ToolError(`${address} redirects more than ${MAX_REDIRECTS} times.`);
}

function webAddress(address: string, base?: URL): URL {
  const url = URL.parse(address, base?.href);
  if (url && endpointOf(url)) return url;
  throw new ToolError(
    `${base ? "The page redirects to what" : address} is not an http:// or https:// address.`,
  );
}

/** The whole address, and not its host: a path or a query of the model's own could carry the project's code out. */
function wasTyped({ journal, task, root }: TaskHandle, url: URL): boolean {
  const page = (address: string): string | undefined => URL.parse(address)?.href.split("#")[0];
  return [task.id, root.id]
    .flatMap((id) => journal.eventsOfType(id, "addresses.typed"))
    .some(({ addresses }) => addresses.map(page).includes(page(url.href)));
}

async function targetOf(
  job: TaskHandle,
  network: NetworkSettings,
  url: URL,
  vouched: boolean,
  signal: AbortSignal,
): Promise<Target> {
  const endpoint = endpointOf(url);
  if (!endpoint) throw new ToolError(`${url.href} names no host.`);
  const { host, port } = endpoint;
  const ruled = fetchRuleFor(job.policy, endpoint);
  if (ruled?.list === "deny")
    throw new ToolError(`${url.origin} was not contacted. It matches the deny rule \`${ruled.rule}\`.`);
  const isConfigured = job.task.binding.sandbox.hosts.some((pattern) => matchesHost(pattern, host, port));
  // A person who types localhost means it. Any other name must still lead to a public address.
  if (vouched && !isConfigured) return { host, port, named: isLoopbackHost(host) };
  const isAllowed = ruled?.list === "allow" && job.root.hosts[hostRule(host, port)] !== "denied";
  if (isAllowed && !isConfigured && !isLocalHost(host)) return { host, port, named: false };
  const decision = await decideHost(job, network, host, port, signal);
  signal.throwIfAborted();
  if (!decision.allowed) throw new ToolError(`${url.origin} was not contacted. ${decision.reason}`);
  return { host, port, named: decision.named };
}

async function get(
  network: NetworkSettings,
  url: URL,
  target: Target,
  signal: AbortSignal,
): Promise<Fetched> {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const maxBytes = MAX_PAGE_MEGABYTES * 2 ** 20;
  try {
    return await httpGet(network, url, target, {
      accept: ACCEPT,
      maxBytes,
      signal: AbortSignal.any([signal, timeout]),
    });
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Refusal) throw new ToolError(`${url.origin} was not contacted. ${error.message}`);
    const cause = timeout.aborted
      ? `it took more than ${TIMEOUT_SECONDS} seconds`
      : ((error as NodeJS.ErrnoException).code ?? messageOf(error));
    throw new ToolError(`${url.href} could not be read: ${cause}.`);
  }
}
