import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { assetPath } from "../../../assets.ts";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import type { Fetched } from "../network/http.ts";

export const MAX_PAGE_MEGABYTES = 2;
const CONVERSION = { seconds: 20, megabytes: 512 };
const TEXT_TYPES = /^(text\/|$)|[/+](json|xml|yaml|toml|javascript)$/;

export interface PageSource {
  bytes: Uint8Array;
  url: string;
  isHtml: boolean;
  /** From the Content-Type header. */
  charset: string | undefined;
}

/** HTML as Markdown, and other text as it is. */
export async function pageText(
  { response, body: bytes, url }: Fetched & { url: URL },
  signal: AbortSignal,
): Promise<string> {
  const { "content-type": declared = "" } = response.headers;
  const type = declared.split(";", 1).join("").trim().toLowerCase();
  const notText = (): Failure =>
    new Failure(`${url.href} is not text (${headline(type, 60) || "no type"}). Download it with curl.`);
  if (!TEXT_TYPES.test(type)) throw notText();
  const isHtml =
    type.includes("html") || (type === "" && /^\s*<(!doctype )?html/i.test(bytes.toString("utf8", 0, 1024)));
  const charset = /charset=["']?([\w-]+)/i.exec(declared)?.[1];
  const text = await convert({ bytes, url: url.href, isHtml, charset }, signal);
  if (text === null) throw notText();
  return text;
}

/** In a thread, since a page can take any time and memory, and the engine has other agents to serve. Null for binary data. */
async function convert(source: PageSource, signal: AbortSignal): Promise<string | null> {
  const thread = new Worker(assetPath("dist", "markdown-thread.js"), {
    workerData: source,
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: CONVERSION.megabytes },
  });
  const timeout = AbortSignal.timeout(CONVERSION.seconds * 1000);
  try {
    const [text] = (await once(thread, "message", { signal: AbortSignal.any([signal, timeout]) })) as [
      string | null,
    ];
    return text;
  } catch {
    signal.throwIfAborted();
    throw new Failure(`${source.url} is too complex to turn into Markdown. Download it with curl.`);
  } finally {
    await thread.on("error", () => undefined).terminate();
  }
}
