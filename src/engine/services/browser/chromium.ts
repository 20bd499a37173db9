// Runs a Chromium in a sandbox for as long as one piece of work takes.
import { randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import { connect } from "node:net";
import { type Duplex, Writable } from "node:stream";
import { z } from "zod";
import { Failure } from "../../../protocol/failure.ts";
import { headline, printable } from "../../../protocol/text.ts";
import { readScript } from "../../../sandbox/channels.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { withoutTags } from "../model/messages.ts";
import { DevTools } from "./devtools.ts";

/**
 * Playwright and Puppeteer download theirs from hosts that are no registry, and so does apt, which a sandbox has no
 * root for. This one is inside its package.
 */
const NPM_PACKAGE = "@sparticuz/chromium@147.0.0";
const NPM_PREFIX = ".pitwall/browser";

const SCRIPT = readScript("browser.bash");
const LISTENING = /^DevTools listening on ws:\/\/\S+:(\d+)(\/[\w/-]+)\r?\n/m;
const MAX_PRINTED_LENGTH = 100_000;

const FLAGS = [
  ...["--headless", "--remote-debugging-port=0", "--no-first-run", "--disable-extensions"],
  ...["--disable-gpu", "--enable-unsafe-swiftshader", "--hide-scrollbars", "--mute-audio"],
  ...["--password-store=basic", "--use-mock-keychain", "--disable-breakpad", "--allow-insecure-localhost"],
  ...["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  // Those flags leave some calls home, so the browser itself gets a proxy that does not exist. Only the page gets the real one.
  ...["--proxy-server=nowhere.invalid:1", "--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND"],
  // These would call home on the page's behalf.
  "--disable-features=AutofillServerCommunication,OptimizationHints,Translate,MediaRouter",
];

export interface BrowserPlace {
  sandbox: Pick<Sandbox, "control" | "tunnel">;
  /** The backend's name. */
  backend: string;
}

/** Gives `work` an empty page in a new profile. The browser and its files are gone when this settles. */
export async function withPage<Result>(
  place: BrowserPlace,
  signal: AbortSignal,
  work: (page: DevTools) => Promise<Result>,
): Promise<Result> {
  const { sandbox, backend } = place;
  const folder = `/tmp/pitwall-browser-${randomBytes(6).toString("hex")}`;
  // Chromium's own sandbox cannot start inside another, or as root.
  const flags = backend !== "none" || process.getuid?.() === 0 ? [...FLAGS, "--no-sandbox"] : FLAGS;
  const done = new AbortController();
  const { output, listening, printed } = watchOutput();
  const running = sandbox.control.run(SCRIPT, {
    args: [folder, NPM_PREFIX, ...flags],
    output,
    maxOutputBytes: Infinity,
    signal: AbortSignal.any([signal, done.signal]),
  });
  let connection: Duplex | undefined;
  try {
    await Promise.race([listening, running]);
    const [, port, path] = LISTENING.exec(printed()) ?? [];
    if (!port || !path) throw new Failure(await withoutBrowser(place, printed()));
    connection = backend === "none" ? connect(+port, "127.0.0.1") : await dial(sandbox, +port, signal);
    const devtools = await DevTools.open(connection, path, signal);
    await openPage(devtools, printed());
    return await work(devtools);
  } catch (error) {
    const [, fatal] = /:FATAL:.{0,200}?\] (.*)/.exec(printed()) ?? [];
    if (!fatal || !connection) throw error;
    throw new Failure(`The browser crashed: ${withoutTags(headline(printable(fatal), 300))}`);
  } finally {
    connection?.destroy();
    done.abort();
    await running.catch(() => undefined);
    await sandbox.control.run('rm -rf "$1"', { args: [folder] });
  }
}

/** Anything in the sandbox can stop its relay, which then never answers. */
function dial({ tunnel }: BrowserPlace["sandbox"], port: number, signal: AbortSignal): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    addAbortListener(signal, () => reject(signal.reason as Error));
    tunnel
      .then((open) => open.connect(port))
      .then((connection) => (signal.aborted ? connection.destroy() : resolve(connection)), reject);
  });
}

function watchOutput(): { output: Writable; listening: Promise<void>; printed: () => string } {
  let text = "";
  let onListening: () => void;
  const listening = new Promise<void>((resolve) => (onListening = resolve));
  const output = new Writable({
    write(chunk: Buffer, _encoding, next) {
      if (text.length < MAX_PRINTED_LENGTH && LISTENING.test((text += chunk.toString()))) onListening();
      next();
    },
  });
  return { output, listening, printed: () => text };
}

async function openPage(devtools: DevTools, printed: string): Promise<void> {
  const [, proxy, proxyBypassList] = /^Proxy: (\S*) (.*)/.exec(printed) ?? [];
  const context = z.object({ browserContextId: z.string() }).parse(
    await devtools.send("Target.createBrowserContext", {
      proxyServer: proxy || "direct://",
      proxyBypassList,
    }),
  );
  await devtools.send("Browser.setDownloadBehavior", { ...context, behavior: "deny" });
  const target = z
    .object({ targetId: z.string() })
    .parse(await devtools.send("Target.createTarget", { ...context, url: "about:blank" }));
  const attached = await devtools.send("Target.attachToTarget", { ...target, flatten: true });
  devtools.sessionId = z.object({ sessionId: z.string() }).parse(attached).sessionId;
}

/** Why no browser started, and how to get one that does. */
async function withoutBrowser({ sandbox, backend }: BrowserPlace, printed: string): Promise<string> {
  const said = withoutTags(
    printable(
      printed
        .replace(/^Proxy: .*/, "")
        .trim()
        .slice(-1500),
    ),
  );
  const cause = said
    ? `No browser in the sandbox would start:\n${said}\n`
    : "The sandbox has no Chromium or Chrome. ";
  const developer = ["none", "bubblewrap"].includes(backend)
    ? "install Chromium or Chrome on their machine (not as a snap or Flatpak)"
    : "set sandbox.image to an image that has Chromium, such as one with Debian's chromium package";
  const { exitCode } = await sandbox.control.run("[[ $MACHTYPE == x86_64-*-linux-gnu ]] && type -P npm");
  return exitCode === 0 && !said.includes(NPM_PREFIX)
    ? `${cause}To get one, run \`npm install --ignore-scripts --prefix ~/${NPM_PREFIX} ${NPM_PACKAGE}\` (65 MB), and call this again. It lasts until the sandbox stops. For good, the developer can ${developer}.`
    : `${cause}You cannot install one here: the developer must ${developer}. Tell them so, and check the page with curl meanwhile.`;
}
