import type { DevicePairing, RemoteAddress, RemoteStatus } from "../../../protocol/commands/remote.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { DEFAULT_PROVIDER, type ProviderName } from "../../../protocol/providers.ts";
import { TOKEN_FRAGMENT, type Transport } from "../../../protocol/wire.ts";
import { readConfig } from "../../base/config/file.ts";
import { Mutex } from "../../base/locks.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { chooseModels } from "../../services/model/choice.ts";
import { settingsAt } from "../../services/settings.ts";
import { registerProject } from "../../tasks/projects.ts";
import { Connection, type ServerHandlers } from "../connection.ts";
import type { Engine } from "../engine.ts";
import { deviceHandlers, phoneAccess, restoredEnvironment, storableShell } from "./access.ts";
import { type Device, Devices, RemoteFile } from "./devices.ts";
import type { DeviceAuth, WebServer } from "./web-server.ts";

const CONNECTIONS_PER_DEVICE = 8;

/** The phone page: whether it is on, where, and for which devices. */
export class Remote {
  private readonly switching = new Mutex();
  private readonly stored: RemoteFile;
  private readonly devices: Devices;
  /** With the id of each one's device, oldest first. */
  private readonly transports = new Map<Transport, string>();
  private server: WebServer | undefined;
  private isOpen = false;
  private problem: string | null = null;
  private environment: Record<string, string> | undefined;

  readonly handlers = {
    "remote.on": async ({ address, name = null }, { caller }) => {
      const root = await findRoot(caller.cwd).catch(() => null);
      const pairing = await this.turnOn(address, name, caller.env, await this.providerAt(root, caller.env));
      // So that a phone can start this project's first task.
      if (root !== null) registerProject(this.engine.journal, root);
      return pairing;
    },
    "remote.off": () =>
      this.switching.run(() => {
        this.close();
        this.problem = null;
        this.stored.change({ on: false });
        return Promise.resolve(this.status);
      }),
    "remote.status": () => this.status,
    "remote.revoke": ({ device }) => {
      for (const id of this.devices.revoke(device))
        for (const transport of this.transportsOf(id)) transport.close();
      return this.status;
    },
    ...deviceHandlers(() => this.shellEnvironment),
  } satisfies Partial<ServerHandlers>;

  constructor(
    private readonly engine: Engine,
    private readonly stopEngine: AbortController,
  ) {
    this.stored = new RemoteFile(engine.folders.state);
    this.devices = new Devices(this.stored, engine.clock.now);
  }

  get isOn(): boolean {
    return this.server !== undefined;
  }

  /** The variables of the shell that turned the page on. */
  private get shellEnvironment(): Record<string, string> {
    return this.environment ?? restoredEnvironment(this.stored.values.desk, this.engine.keyring);
  }

  private get status(): RemoteStatus {
    const time = (at: number): string => new Date(at).toISOString();
    return {
      on: this.isOn,
      url: this.engine.phoneUrl,
      problem: this.problem,
      devices: this.devices.all.map(({ id, name, pairedAt, lastSeenAt }) => ({
        id,
        name: name ?? "device",
        pairedAt: time(pairedAt),
        lastSeenAt: lastSeenAt === null ? null : time(lastSeenAt),
        connected: this.transportsOf(id).length > 0,
      })),
    };
  }

  /** Restores a page that was on. The engine starts whether or not that works. */
  async restore(): Promise<void> {
    try {
      const { on, address } = this.stored.values;
      if (on) await this.listen(address);
    } catch (error) {
      this.problem = messageOf(error);
      console.error("The phone page did not come back:", this.problem);
    }
  }

  /** Starts accepting devices. Until the engine has recovered, they are disconnected and retry. */
  open(): void {
    this.isOpen = true;
  }

  /** A config that cannot be read says so when a task is started. */
  private async providerAt(root: string | null, env: Record<string, string>): Promise<ProviderName> {
    try {
      const files =
        root === null
          ? [readConfig(this.engine.folders.config).values.model ?? {}]
          : (await settingsAt(this.engine, root, env)).model.files;
      return chooseModels(files).coder.provider;
    } catch {
      return DEFAULT_PROVIDER;
    }
  }

  private turnOn(
    asked: RemoteAddress | undefined,
    name: string | null,
    env: Record<string, string>,
    provider: ProviderName,
  ): Promise<DevicePairing> {
    return this.switching.run(async () => {
      const { address: last, desk: lastDesk } = this.stored.values;
      // A device's token is stored under the page's origin, so the port stays unless another is asked for.
      const wanted = asked ? { ...asked, port: asked.port ?? last.port } : last;
      const { address, origin, notices } = asked || !this.server ? await this.moveTo(wanted) : this.server;
      const desk = storableShell(env, provider);
      // Pairing from a shell without the key must not take it from the devices that are paired.
      const keepsDesk = desk.keyFingerprint === null && lastDesk.keyFingerprint !== null;
      if (!keepsDesk) this.environment = env;
      this.stored.change({ on: true, address, desk: keepsDesk ? lastDesk : desk });
      const { id, token } = this.devices.pair(name);
      return { url: `${origin}/${TOKEN_FRAGMENT}${token}`, device: id, notices };
    });
  }

  /** Leaves `remote.json` as it is, so that the next engine restores the page. */
  close(): void {
    this.server?.close();
    this.server = undefined;
    this.engine.phoneUrl = null;
  }

  /** A mistyped address leaves the page where it was. */
  private async moveTo(address: RemoteAddress): Promise<WebServer> {
    this.close();
    return this.listen(address).catch(async (error: unknown) => {
      await this.restore();
      throw error;
    });
  }

  private async listen(address: RemoteAddress): Promise<WebServer> {
    const { startWebServer } = await import("./web-server.ts");
    const auth: DeviceAuth = {
      deviceWith: (token) => this.devices.withToken(token),
      accept: (...connection) => this.accept(...connection),
    };
    this.server = await startWebServer(address, auth, this.engine.clock.steady);
    this.engine.phoneUrl = `${this.server.origin}/`;
    this.problem = null;
    return this.server;
  }

  private accept(
    { id }: Device,
    transport: Transport,
    userAgent: string | undefined,
    mayAskNow: () => boolean,
  ): void {
    if (!this.isOpen) return transport.close();
    this.transports.set(transport, id);
    for (const old of this.transportsOf(id).slice(0, -CONNECTIONS_PER_DEVICE)) old.close();
    const markSeen = (): void => {
      try {
        this.devices.markSeen(id, userAgent);
      } catch (error) {
        console.error("Could not record a device's visit:", error);
      }
    };
    markSeen();
    void transport.closed.then(() => {
      this.transports.delete(transport);
      if (!this.stopEngine.signal.aborted) markSeen();
    });
    const access = phoneAccess(id, () => this.shellEnvironment, mayAskNow);
    new Connection(this.engine, this.stopEngine, transport, access);
  }

  private transportsOf(device: string): Transport[] {
    return [...this.transports].flatMap(([transport, id]) => (id === device ? [transport] : []));
  }
}
