// What a page does while it loads: its requests, its errors and its dialogs.
import { format } from "node:util";
import { z } from "zod";
import { printable, shorten } from "../../../protocol/text.ts";
import type { DevTools } from "./devtools.ts";

const MAX_ENTRIES = 20;
const MAX_ENTRY_LENGTH = 700;
const MAX_STACK_FRAMES = 3;
/** These stay open by design. */
const STREAMS = ["EventSource", "Media"];

const Value = z.object({
  type: z.string(),
  subtype: z.string().optional(),
  value: z.unknown().optional(),
  description: z.string().optional(),
  preview: z
    .object({ properties: z.array(z.object({ name: z.string(), value: z.string().optional() })) })
    .optional(),
});
const Address = z.string().transform((url) => shorten(url, 200));
const Place = z.object({ url: Address.optional(), lineNumber: z.number().optional() });
const Request = z.object({ requestId: z.string() });

export class PageLog {
  /** Each error and dialog, in order, with how often it came. The page wrote these. */
  readonly entries = new Map<string, number>();
  /** How many more there were. */
  omitted = 0;
  /** The addresses of the requests that have not ended, by id. */
  readonly pending = new Map<string, string>();
  /** The last request for the page itself, and the last answer. */
  requested: string | undefined;
  response: { url: string; status: number } | undefined;
  /** The address for which the browser shows its own error page. */
  unreachable: string | undefined;
  isLoading = true;
  hasCrashed = false;
  lastActivity = performance.now();

  constructor(page: DevTools, mainFrame: string) {
    this.#watchLoading(page, mainFrame);
    this.#watchErrors(page);
  }

  #watchLoading(page: DevTools, mainFrame: string): void {
    const InMainFrame = z.object({ frameId: z.literal(mainFrame) });
    page.on("Page.frameStartedLoading", InMainFrame, () => (this.isLoading = true));
    page.on("Page.frameStoppedLoading", InMainFrame, () => {
      this.isLoading = false;
      this.lastActivity = performance.now();
    });
    const Shown = z.object({
      frame: z.object({ id: z.literal(mainFrame), unreachableUrl: Address.optional() }),
    });
    page.on("Page.frameNavigated", Shown, ({ frame }) => (this.unreachable = frame.unreachableUrl));
    page.on("Inspector.targetCrashed", z.unknown(), () => (this.hasCrashed = true));

    // A worker's script has no loader. Its end, like that of another site's frame, is not told to the page.
    const Exchange = Request.extend({ type: z.string(), frameId: z.string(), loaderId: z.string().min(1) });
    const Sent = Exchange.extend({ request: z.object({ url: Address }) });
    page.on("Network.requestWillBeSent", Sent, ({ requestId, type, frameId, request }) => {
      if (type === "Document" && frameId === mainFrame) this.requested = request.url;
      if (!STREAMS.includes(type)) this.pending.set(requestId, request.url);
    });
    const Answered = Exchange.extend({ response: z.object({ url: z.string(), status: z.number() }) });
    page.on("Network.responseReceived", Answered, ({ requestId, type, frameId, response }) => {
      if (type !== "Document") return;
      if (frameId === mainFrame) this.response = response;
      else this.pending.delete(requestId);
    });
    for (const end of ["Network.loadingFinished", "Network.loadingFailed"])
      page.on(end, Request, ({ requestId }) => {
        this.pending.delete(requestId);
        this.lastActivity = performance.now();
      });
  }

  #watchErrors(page: DevTools): void {
    const Thrown = z.object({
      exceptionDetails: Place.extend({ text: z.string(), exception: Value.optional() }),
    });
    page.on("Runtime.exceptionThrown", Thrown, ({ exceptionDetails: { text, exception, ...place } }) =>
      this.#add(exception ? `${text} ${textOf(exception)}` : text, place),
    );

    const Logged = z.object({
      type: z.enum(["error", "assert"]),
      args: z.array(Value),
      stackTrace: z.object({ callFrames: z.array(Place) }).optional(),
    });
    page.on("Runtime.consoleAPICalled", Logged, ({ type, args, stackTrace }) =>
      this.#add(`console.${type}: ${format(...args.map(textOf))}`, stackTrace?.callFrames[0]),
    );

    // Failed requests, and what the browser itself has against the page.
    const Entry = z.object({ entry: Place.extend({ level: z.literal("error"), text: z.string() }) });
    page.on("Log.entryAdded", Entry, ({ entry }) => {
      // The browser asks for this by itself.
      if (!entry.url?.endsWith("/favicon.ico")) this.#add(entry.text, entry);
    });

    const Dialog = z.object({ type: z.string(), message: z.string(), defaultPrompt: z.string().optional() });
    page.on("Page.javascriptDialogOpening", Dialog, ({ type, message, defaultPrompt }) => {
      // Some pages ask until they get an answer.
      const accept = type === "prompt";
      const promptText = defaultPrompt || "test";
      const done = accept ? `Answered ${JSON.stringify(promptText)} to` : "Dismissed";
      this.#add(`${done} a dialog: ${type}(${JSON.stringify(message)})`);
      page.send("Page.handleJavaScriptDialog", { accept, promptText }).catch(() => undefined);
    });
  }

  #add(text: string, { url, lineNumber }: z.infer<typeof Place> = {}): void {
    let frames = 0;
    const lines = text.split("\n").filter((line) => !/^\s+at /.test(line) || ++frames <= MAX_STACK_FRAMES);
    const line = lineNumber === undefined ? "" : `:${lineNumber + 1}`;
    const place = url && frames === 0 ? ` (${url}${line})` : "";
    const entry = printable(shorten(lines.join("\n"), MAX_ENTRY_LENGTH) + place);
    const times = this.entries.get(entry);
    if (times || this.entries.size < MAX_ENTRIES) this.entries.set(entry, (times ?? 0) + 1);
    else this.omitted++;
  }
}

/** An error's description holds its stack. Another object's is only its class. */
function textOf({ type, subtype, value, description, preview }: z.infer<typeof Value>): string {
  if (!preview || (subtype && subtype !== "array"))
    return description ?? (type === "undefined" ? type : String(value));
  const properties = preview.properties.map(({ name, value = "…" }) =>
    subtype ? value : `${name}: ${value}`,
  );
  return subtype ? `[${properties.join(", ")}]` : `{${properties.join(", ")}}`;
}
