import { createHash, randomBytes } from "node:crypto";
import { Failure } from "../../../protocol/failure.ts";
import type { Device, RemoteRecord } from "./record.ts";

/** A link that nobody opens must not stay good in a terminal's scrollback. */
const UNOPENED_LINK_MS = 60 * 60_000;
const KINDS = /iPhone|iPad|Android|Mac|Windows/;

/** The paired devices. Each has a token of its own. */
export class Devices {
  readonly #record: RemoteRecord;
  readonly #now: () => number;

  constructor(record: RemoteRecord, now: () => number) {
    this.#record = record;
    this.#now = now;
  }

  get all(): Device[] {
    return this.#record.values.devices.filter(
      ({ lastSeenAt, pairedAt }) => lastSeenAt !== null || this.#now() - pairedAt < UNOPENED_LINK_MS,
    );
  }

  pair(name: string | null): { id: string; token: string } {
    const paired = this.#record.values.paired + 1;
    const token = randomBytes(24).toString("base64url");
    const device = {
      id: `d${paired}`,
      name,
      digest: digestOf(token),
      pairedAt: this.#now(),
      lastSeenAt: null,
    };
    this.#record.change({ paired, devices: [...this.all, device] });
    return { id: device.id, token };
  }

  /** Digests are compared, so the time that this takes says nothing about a token. */
  holderOf(token: string): Device | undefined {
    const digest = digestOf(token);
    return this.all.find((device) => device.digest === digest);
  }

  markSeen(id: string, userAgent = ""): void {
    const seen = (device: Device): Device => ({
      ...device,
      name: device.name ?? KINDS.exec(userAgent)?.[0] ?? null,
      lastSeenAt: this.#now(),
    });
    this.#record.change({ devices: this.all.map((device) => (device.id === id ? seen(device) : device)) });
  }

  /** Takes an id or a name, or null for all. Returns the ids that were revoked. */
  revoke(name: string | null): string[] {
    const revoked = name === null ? this.all : [this.#named(name)];
    this.#record.change({ devices: this.all.filter((device) => !revoked.includes(device)) });
    return revoked.map(({ id }) => id);
  }

  #named(name: string): Device {
    const wanted = name.trim().toLowerCase();
    const named = this.all.filter((device) => device.name?.toLowerCase() === wanted);
    const device = this.all.find(({ id }) => id === wanted) ?? (named.length === 1 ? named[0] : undefined);
    if (device) return device;
    throw new Failure(
      "usage",
      named.length > 1
        ? `"${name}" is the name of ${named.map(({ id }) => id).join(" and ")}. Give one's id.`
        : `There is no device "${name}". \`pitwall remote status\` lists them.`,
    );
  }
}

function digestOf(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}
