import { once } from "node:events";
import { TextDecoder } from "node:util";
import { Worker } from "node:worker_threads";
import { constants, unzipSync } from "node:zlib";
import { assetPath } from "../../../assets.ts";
import { headline } from "../../../protocol/text.ts";
import { ToolError } from "../../runtimes/builtin/tools/tool.ts";
import type { Fetched } from "../network/dial.ts";
import { MAX_PAGE_MEGABYTES } from "../../runtimes/builtin/tools/download.ts";

const CONVERSION = { seconds: 20, megabytes: 512 };
const TEXT_TYPES = /^(text\/|$)|[/+](json|xml|yaml|toml|javascript)$/;

/** HTML as Markdown, and other text as it is. */
export async function pageText(
  { response, body, url }: Fetched & { url: URL },
  signal: AbortSignal,
): Promise<string> {
  const { "content-type": declared = "", "content-encoding": packing = "identity" } = response.headers;
  const type = declared.split(";", 1).join("").trim().toLowerCase();
  const text = TEXT_TYPES.test(type) ? decode(packing === "identity" ? body : unpack(body), declared) : null;
  if (text === null || text.includes("\0"))
    throw new ToolError(
      `${url.href} is not text (${headline(type, 60) || "no type"}). Download it with curl.`,
    );
  const isHtml = type.includes("html") || (type === "" && /^\s*<(!doctype )?html/i.test(text));
  return isHtml ? toMarkdown(text, url, signal) : text;
}

/** Some servers compress though they were asked not to. */
function unpack(body: Buffer): Buffer {
  try {
    return unzipSync(body, {
      finishFlush: constants.Z_SYNC_FLUSH,
      maxOutputLength: MAX_PAGE_MEGABYTES * 2 ** 20,
    });
  } catch {
    throw new ToolError(
      `The page is compressed, and is not gzip of ${MAX_PAGE_MEGABYTES} MB or less. Try curl.`,
    );
  }
}

function decode(bytes: Buffer, contentType: string): string {
  const meta = /<meta[^>]*charset[^>]*>/i.exec(bytes.toString("latin1", 0, 2048))?.[0] ?? "";
  const [, charset = "utf-8"] = /charset=["']?([\w-]+)/i.exec(`${contentType} ${meta}`) ?? [];
  try {
    return new TextDecoder(charset).decode(bytes);
  } catch {
    return bytes.toString();
  }
}

/** In a thread, since a stranger's page can take any time and memory, and the engine has other agents to serve. */
async function toMarkdown(html: string, url: URL, signal: AbortSignal): Promise<string> {
  const thread = new Worker(assetPath("dist", "markdown-thread.js"), {
    workerData: { html, url: url.href },
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: CONVERSION.megabytes },
  });
  const timeout = AbortSignal.timeout(CONVERSION.seconds * 1000);
  try {
    const [markdown] = (await once(thread, "message", { signal: AbortSignal.any([signal, timeout]) })) as [
      string,
    ];
    return markdown;
  } catch {
    signal.throwIfAborted();
    throw new ToolError(`${url.href} is too tangled to turn into Markdown. Download it with curl.`);
  } finally {
    await thread.on("error", () => undefined).terminate();
  }
}
