import type { DevicePairing, RemoteAddress, RemoteStatus } from "../../../protocol/commands/remote.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { TASK_FRAGMENT, TOKEN_FRAGMENT, type Transport } from "../../../protocol/wire.ts";
import { Mutex } from "../../base/locks.ts";
import { Connection } from "../connection.ts";
import type { Engine } from "../engine.ts";
import { addressNotices, originOf } from "./address.ts";
import { Allowance } from "./allowance.ts";
import { Devices } from "./devices.ts";
import { deskOf, restoredEnvironment } from "./environment.ts";
import { phoneAccess } from "./phone-access.ts";
import { type Device, RemoteRecord } from "./record.ts";
import type { WebServer } from "./web-server.ts";

const COMMANDS = { burst: 200, perSecond: 20 };
const CONNECTIONS_PER_DEVICE = 8;

/** The phone page: whether it is on, where, and for which devices. */
export class Remote {
  readonly #switching = new Mutex();
  readonly #engine: Engine;
  readonly #stopEngine: AbortController;
  readonly #record: RemoteRecord;
  readonly #devices: Devices;
  readonly #commands: Allowance;
  /** With the id of each one's device, oldest first. */
  readonly #transports = new Map<Transport, string>();
  #server: WebServer | undefined;
  #isOpen = false;
  #problem: string | null = null;
  #environment: Record<string, string> | undefined;

  constructor(engine: Engine, stopEngine: AbortController) {
    this.#engine = engine;
    this.#stopEngine = stopEngine;
    this.#record = new RemoteRecord(engine.folders.state);
    this.#devices = new Devices(this.#record, engine.clock.now);
    this.#commands = new Allowance(COMMANDS, engine.clock.steady);
  }

  get isOn(): boolean {
    return this.#server !== undefined;
  }

  /** The variables of the shell that turned the page on. */
  get environment(): Record<string, string> {
    return this.#environment ?? restoredEnvironment(this.#record.values.desk, this.#engine.keyring);
  }

  get status(): RemoteStatus {
    const time = (at: number): string => new Date(at).toISOString();
    return {
      on: this.isOn,
      url: this.#url,
      problem: this.#problem,
      devices: this.#devices.all.map(({ id, name, pairedAt, lastSeenAt }) => ({
        id,
        name: name ?? "device",
        pairedAt: time(pairedAt),
        lastSeenAt: lastSeenAt === null ? null : time(lastSeenAt),
        connected: this.#transportsOf(id).length > 0,
      })),
    };
  }

  get #url(): string | null {
    return this.#server ? `${originOf(this.#server.address)}/` : null;
  }

  /** It holds no token: a paired device has its own. */
  linkTo(alias: string): string | null {
    return this.#url && `${this.#url}${TASK_FRAGMENT}${alias}`;
  }

  /** Brings back a page that was on. The engine starts whether or not that works. */
  async restore(): Promise<void> {
    try {
      const { on, address } = this.#record.values;
      if (on) await this.#listen(address);
    } catch (error) {
      this.#problem = messageOf(error);
      console.error("The phone page did not come back:", this.#problem);
    }
  }

  /** Lets devices in. Until the engine has recovered, they are turned away and try again. */
  open(): void {
    this.#isOpen = true;
  }

  turnOn(
    asked: RemoteAddress | undefined,
    name: string | null,
    env: Record<string, string>,
  ): Promise<DevicePairing> {
    return this.#switching.run(async () => {
      const { address: last, desk: lastDesk } = this.#record.values;
      // A device's token is stored under the page's origin, so the port stays unless another is asked for.
      const wanted = asked ? { ...asked, port: asked.port ?? last.port } : last;
      const { address } = asked || !this.#server ? await this.#moveTo(wanted) : this.#server;
      const desk = deskOf(env);
      // Pairing from a shell without the key must not take it from the devices that are paired.
      const keepsDesk = desk.keyFingerprint === null && lastDesk.keyFingerprint !== null;
      if (!keepsDesk) this.#environment = env;
      this.#record.change({ on: true, address, desk: keepsDesk ? lastDesk : desk });
      const { id, token } = this.#devices.pair(name);
      const url = `${originOf(address)}/${TOKEN_FRAGMENT}${token}`;
      return { url, device: id, notices: addressNotices(address) };
    });
  }

  turnOff(): Promise<void> {
    return this.#switching.run(() => {
      this.close();
      this.#problem = null;
      return Promise.resolve(this.#record.change({ on: false }));
    });
  }

  revoke(name: string | null): void {
    for (const id of this.#devices.revoke(name))
      for (const transport of this.#transportsOf(id)) transport.close();
  }

  /** Leaves the record as it is, so the next engine brings the page back. */
  close(): void {
    this.#server?.close();
    this.#server = undefined;
  }

  /** A mistyped address leaves the page where it was. */
  async #moveTo(address: RemoteAddress): Promise<WebServer> {
    this.close();
    return this.#listen(address).catch(async (error: unknown) => {
      await this.restore();
      throw error;
    });
  }

  async #listen(address: RemoteAddress): Promise<WebServer> {
    const { startWebServer } = await import("./web-server.ts");
    this.#server = await startWebServer(address, {
      holderOf: (token) => this.#devices.holderOf(token),
      admit: (device, transport, userAgent) => this.#admit(device, transport, userAgent),
      now: this.#engine.clock.steady,
    });
    this.#problem = null;
    return this.#server;
  }

  #admit({ id }: Device, transport: Transport, userAgent: string | undefined): void {
    if (!this.#isOpen) return transport.close();
    this.#transports.set(transport, id);
    for (const old of this.#transportsOf(id).slice(0, -CONNECTIONS_PER_DEVICE)) old.close();
    const markSeen = (): void => {
      try {
        this.#devices.markSeen(id, userAgent);
      } catch (error) {
        console.error("Could not record a device's visit:", error);
      }
    };
    markSeen();
    void transport.closed.then(() => {
      this.#transports.delete(transport);
      if (!this.#stopEngine.signal.aborted) markSeen();
    });
    const services = { engine: this.#engine, remote: this, stopEngine: this.#stopEngine };
    new Connection(
      services,
      transport,
      phoneAccess(id, () => this.#commands.take(id)),
    );
  }

  #transportsOf(device: string): Transport[] {
    return [...this.#transports].flatMap(([transport, id]) => (id === device ? [transport] : []));
  }
}
