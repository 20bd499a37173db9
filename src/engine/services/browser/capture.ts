// Loads a page in a sandbox's browser, waits for it to settle, and takes its picture.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { type BrowserPlace, withPage } from "./chromium.ts";
import type { DevTools } from "./devtools.ts";
import { PageLog } from "./page-log.ts";

/** For everything, the browser's start included. */
const TIMEOUT_SECONDS = 55;
export const LOAD_SECONDS = 15;
/** After it has loaded, a page has settled once it has made no request for `QUIET_MS`. Some never do. */
const SETTLE_MS = 3000;
const QUIET_MS = 500;
const POLL_MS = 50;
/** A page that answers nothing for this long is stuck in a script. */
const STUCK_MS = 5000;

export interface View {
  url: string;
  width: number;
  height: number;
  /** Pixels from the top. Without it, the page stays where it puts itself. */
  scroll?: number | undefined;
}

export interface Capture {
  png: Buffer;
  log: PageLog;
  /** The whole page, and how far down it the picture starts. */
  page: { width: number; height: number; top: number };
  /** What was stopped so that the picture could be taken. */
  stopped: { loading: boolean; script: boolean };
  /** The requests that had not ended by then. */
  pending: string[];
}

const Frames = z.object({ frameTree: z.object({ frame: z.object({ id: z.string() }) }) });
const Navigated = z.object({ errorText: z.string().optional(), isDownload: z.boolean().optional() });
const Layout = z.object({
  cssContentSize: z.object({ width: z.number(), height: z.number() }),
  cssLayoutViewport: z.object({ pageY: z.number() }),
});

export async function capture(place: BrowserPlace, view: View, signal: AbortSignal): Promise<Capture> {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const either = AbortSignal.any([signal, timeout]);
  try {
    return await withPage(place, either, (page) => visit(page, view, either));
  } catch (error) {
    signal.throwIfAborted();
    if (!timeout.aborted) throw error;
    throw new Failure(`The browser gave no picture in ${TIMEOUT_SECONDS} seconds, and was stopped.`);
  }
}

async function visit(
  page: DevTools,
  { url, width, height, scroll }: View,
  signal: AbortSignal,
): Promise<Capture> {
  const log = new PageLog(page, Frames.parse(await page.send("Page.getFrameTree")).frameTree.frame.id);
  await Promise.all([
    ...["Page", "Runtime", "Network", "Log", "Inspector"].map((domain) => page.send(`${domain}.enable`)),
    page.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false }),
  ]);

  const until = async (isDone: () => boolean, deadline: number): Promise<void> => {
    while (!isDone() && !log.hasCrashed && performance.now() < deadline)
      await sleep(POLL_MS, null, { signal });
    if (log.hasCrashed)
      throw new Failure("The page crashed the browser's tab. It may have run out of memory.");
  };
  const settle = (): Promise<void> =>
    until(
      () => !log.isLoading && log.pending.size === 0 && performance.now() - log.lastActivity > QUIET_MS,
      performance.now() + SETTLE_MS,
    );

  const deadline = performance.now() + LOAD_SECONDS * 1000;
  await navigate(page, url, log);
  await until(() => !log.isLoading, deadline);
  if (!log.isLoading) await settle();

  const pending = [...new Set(log.pending.values())];
  const loading = log.isLoading;
  // Nothing is drawn while a style sheet is awaited, or a script runs.
  if (loading) await page.send("Page.stopLoading");
  const script = (await within(STUCK_MS, page.send("Page.getLayoutMetrics"))) === undefined;
  if (script)
    await Promise.all([
      page.send("Runtime.terminateExecution"),
      page.send("Emulation.setScriptExecutionDisabled", { value: true }),
    ]);

  if (scroll !== undefined) {
    await page.send("Runtime.evaluate", { expression: `scrollTo({ top: ${scroll}, behavior: "instant" })` });
    log.lastActivity = performance.now();
    await settle();
  }
  const { data } = z.object({ data: z.string() }).parse(await page.send("Page.captureScreenshot"));
  const { cssContentSize, cssLayoutViewport } = Layout.parse(await page.send("Page.getLayoutMetrics"));
  return {
    png: Buffer.from(data, "base64"),
    log,
    page: { ...cssContentSize, top: cssLayoutViewport.pageY },
    stopped: { loading, script },
    // A page that is stuck does not report the end of a request.
    pending: script ? [] : pending,
  };
}

/** Throws unless a page arrives. */
async function navigate(page: DevTools, url: string, log: PageLog): Promise<void> {
  const reply = await within(LOAD_SECONDS * 1000, page.send("Page.navigate", { url }));
  // After a redirect, this is where it led.
  const last = log.requested ?? url;
  if (reply === undefined)
    throw new Failure(
      `${last} did not answer in ${LOAD_SECONDS} seconds. The server may still be building, or stuck.`,
    );
  const { errorText, isDownload } = Navigated.parse(reply);
  if (isDownload) throw new Failure(`${last} is a download, and no page. Check its Content-Type.`);
  if (!errorText) return;
  if (errorText === "net::ERR_CONNECTION_REFUSED")
    throw new Failure(
      `Nothing is listening at ${URL.parse(last)?.host}. Start the server in the background, and wait until it answers.`,
    );
  const status = log.response ? `HTTP ${log.response.status} with no page to show, ` : "";
  throw new Failure(`${last} could not be loaded: ${status}${headline(errorText, 100)}.`);
}

/** Undefined when the time is up first. */
function within(ms: number, reply: Promise<unknown>): Promise<unknown> {
  return Promise.race([reply, sleep(ms, undefined, { ref: false })]);
}
