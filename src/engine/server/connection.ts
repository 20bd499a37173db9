import { setMaxListeners } from "node:events";
import { z } from "zod";
import { type CommandName, COMMANDS, type Params, type Results } from "../../protocol/commands.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import { type TaskView, taskView } from "../../protocol/views.ts";
import type { Pushes, Reply, Transport } from "../../protocol/wire.ts";
import { SandboxError, type TerminalSize } from "../../sandbox/sandbox.ts";
import { explainError } from "../services/errors.ts";
import { readableTrees } from "../services/git/filter-records.ts";
import { wholePatch } from "../services/git/patch.ts";
import type { Store } from "../services/git/store.ts";
import type { AttachedShell } from "../tasks/attach.ts";
import { type CommandContext, findTask, type Handlers } from "../tasks/handlers.ts";
import type { Caller, Job } from "../tasks/job.ts";
import type { Engine } from "./engine.ts";

/** A client that falls this far behind gets no pane frames until it has caught up. */
const BEHIND_BYTES = 16 * 1024;
/** A client that falls this far behind is dropped, and gets a fresh snapshot when it comes back. */
const MAX_BACKLOG_BYTES = 64 * 1024 * 1024;
const MAX_ISSUES_NAMED = 10;

const FRAME_INTERVAL_MS = 40;

const PAGE_BYTES = 2 ** 20;

/** Gives the handler of a command, or throws the Failure that says why this client may not use it. */
export type Access = <Name extends CommandName>(command: Name) => ServerHandlers[Name];

const Request = z.object({ id: z.int(), command: z.string(), params: z.unknown() });

/** The server's own handlers get the whole connection, and through it the engine. */
export type ServerHandlers = Handlers<Connection>;

/** One client: checks its commands, hands each to its handler, and pushes what it has asked to see. */
export class Connection implements CommandContext {
  readonly panes: PaneFeed;
  readonly patches: PatchReader;
  readonly gone: AbortSignal;
  /** The shell that this client holds, or is being given. */
  shell: Promise<AttachedShell> | undefined;
  private knownCaller: Caller | undefined;
  private unsubscribe: (() => void) | undefined;

  constructor(
    readonly engine: Engine,
    readonly stopEngine: AbortController,
    private readonly transport: Transport,
    private readonly access: Access,
  ) {
    const closed = new AbortController();
    // Each command that waits listens for the disconnect.
    setMaxListeners(0, closed.signal);
    this.gone = closed.signal;
    this.panes = new PaneFeed(this, transport);
    this.patches = new PatchReader(this.gone);
    engine.clients++;
    transport.onMessage((json) => void this.answer(json));
    void transport.closed.then(() => {
      engine.clients--;
      closed.abort();
      this.unsubscribe?.();
      this.handBack().catch((error: unknown) => console.error("Could not hand a shell back:", error));
    });
  }

  get caller(): Caller {
    if (!this.knownCaller) throw new UsageError("A connection opens with `hello`.");
    return this.knownCaller;
  }

  set caller(caller: Caller) {
    this.knownCaller = caller;
  }

  async job(name: string): Promise<Job> {
    return this.engine.scheduler.jobOf((await findTask(this.engine.journal.state, name, this.caller.cwd)).id);
  }

  view({ journal, task }: Job): TaskView {
    return taskView(journal.state, task, this.engine.overlaps.lastKnown(task));
  }

  push<Name extends keyof Pushes>(push: Name, data: Pushes[Name]): void {
    this.send({ push, data });
  }

  /** Pushes every event from now on, once, however often the client asks. */
  subscribe(): void {
    this.unsubscribe ??= this.engine.journal.onEvent((event) => this.push("event", event));
  }

  async handBack(): Promise<void> {
    const held = this.shell;
    this.shell = undefined;
    await (await held?.catch(() => undefined))?.handBack();
  }

  private send(message: unknown): void {
    if (this.transport.backlog() > MAX_BACKLOG_BYTES) this.transport.close();
    this.transport.send(message);
  }

  private async answer(json: string): Promise<void> {
    const request = parseRequest(json);
    if (!request) {
      const message = 'A request is one line of JSON: {"id": 1, "command": "…", "params": {}}.';
      this.send({ id: 0, error: { kind: "usage", message } } satisfies Reply);
      this.transport.close();
      return;
    }
    const { id, command, params } = request;
    const reply: Reply = await this.run(command, params).then(
      (result) => ({ id, result }),
      (error: unknown) => ({ id, error: this.describe(error) }),
    );
    this.send(reply);
  }

  private async run(command: string, params: unknown): Promise<unknown> {
    if (!isCommand(command)) {
      throw new UsageError(
        `This engine has no command "${headline(command, 60)}". If you upgraded pitwall, run \`pitwall engine stop\` first.`,
      );
    }
    if (this.stopEngine.signal.aborted) throw new Failure("The engine is stopping. Try again in a moment.");
    const handler = this.access(command);
    return await dispatch(handler, checked(COMMANDS[command], params), this);
  }

  private describe(error: unknown): Pick<Failure, "kind" | "message"> {
    if (error instanceof Failure) return { kind: error.kind, message: error.message };
    if (error instanceof SandboxError) return { kind: "failed", message: error.message };
    if (!this.gone.aborted) console.error("A command failed:", error);
    return { kind: "failed", message: explainError(error, this.engine.folders) };
  }
}

/** Sends one client the latest frame of each pane that changed. Frames are skipped, never queued. */
class PaneFeed {
  private readonly stale = new Set<string>();
  private sizes = new Map<string, TerminalSize>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly transport: Transport,
  ) {
    const unsubscribe = connection.engine.live.onChange((task) => this.refresh(task));
    connection.gone.addEventListener("abort", () => {
      unsubscribe();
      clearTimeout(this.timer);
    });
  }

  watch(sizes: Map<string, TerminalSize>): void {
    this.sizes = sizes;
    for (const task of sizes.keys()) this.refresh(task);
  }

  private refresh(task: string): void {
    if (!this.sizes.has(task)) return;
    this.stale.add(task);
    this.timer ??= setTimeout(() => this.flush(), FRAME_INTERVAL_MS);
  }

  private flush(): void {
    if (this.transport.backlog() > BEHIND_BYTES) {
      this.timer?.refresh();
      return;
    }
    this.timer = undefined;
    for (const [task, size] of this.sizes) {
      if (this.stale.has(task)) this.connection.push("pane", this.connection.engine.live.frame(task, size));
    }
    this.stale.clear();
  }
}

/** Gives one client a patch of any size, a page at a time. git waits between pages, so the engine holds only one. */
class PatchReader {
  #open: { range: string; offset: number; pieces: AsyncGenerator<string, void> } | undefined;

  constructor(gone: AbortSignal) {
    gone.addEventListener("abort", () => void this.#open?.pieces.return());
  }

  async read(store: Store, { base, commit, offset }: Params<"task.patch">): Promise<Results["task.patch"]> {
    const range = `${store.folder} ${base} ${commit}`;
    const last = this.#open;
    // A client that has connected again asks for a page in the middle.
    const isNextPage = last?.range === range && last.offset === offset;
    if (!isNextPage) void last?.pieces.return();
    const open = isNextPage
      ? last
      : { range, offset: 0, pieces: wholePatch(store, ...(await readableTrees(store, base, commit))) };
    this.#open = open;
    let [page, isLast] = ["", false];
    try {
      while (page.length < PAGE_BYTES && !isLast) {
        const { value: piece = "", done } = (await open.pieces.next()) as { value?: string; done: boolean };
        page += piece.slice(Math.max(0, offset - open.offset));
        open.offset += piece.length;
        isLast = done;
      }
    } catch (error) {
      this.#open = undefined;
      throw error;
    }
    return {
      base64: Buffer.from(page, "latin1").toString("base64"),
      nextOffset: isLast ? null : open.offset,
    };
  }
}

function parseRequest(json: string): z.infer<typeof Request> | undefined {
  try {
    return Request.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

function isCommand(name: string): name is CommandName {
  return Object.hasOwn(COMMANDS, name);
}

export function checked<Schema extends z.ZodType>(schema: Schema, params: unknown): z.output<Schema> {
  const parsed = schema.safeParse(params);
  if (parsed.success) return parsed.data;
  // The schemas give whole sentences for what a person types; the rest need the field's name.
  const sentences = parsed.error.issues
    .slice(0, MAX_ISSUES_NAMED)
    .map(({ message, path }) => (message.endsWith(".") ? message : `${path.join(".")}: ${message}.`));
  throw new UsageError(sentences.join(" "));
}

function dispatch<Name extends CommandName>(
  handler: ServerHandlers[Name],
  params: Params<Name>,
  connection: Connection,
): Results[Name] | Promise<Results[Name]> {
  return handler(params, connection);
}
