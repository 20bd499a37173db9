import { hash, randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { RemoteAddress } from "../../../protocol/commands/remote.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { replaceFile } from "../../base/replace-file.ts";

/** An unopened link expires, since it stays in a terminal's scrollback. */
const UNOPENED_LINK_MS = 60 * 60_000;
const DEVICE_NAMES = /iPhone|iPad|Android|Mac|Windows/;

const Device = z.object({
  id: z.string(),
  /** Null until the person or the device's browser has given one. */
  name: z.string().nullable(),
  /** The SHA-256 of its token. The token itself is never stored. */
  digest: z.string(),
  pairedAt: z.number(),
  lastSeenAt: z.number().nullable(),
});
export type Device = z.infer<typeof Device>;

/** What may be stored of the shell that turned the page on. */
const StoredShell = z.object({
  variables: z.record(z.string(), z.string()),
  keyFingerprint: z.string().nullable(),
});
export type StoredShell = z.infer<typeof StoredShell>;

const Values = z.object({
  version: z.literal(1),
  on: z.boolean(),
  address: RemoteAddress,
  desk: StoredShell,
  /** How many devices were ever paired, so that an id is never reused. */
  paired: z.int(),
  devices: z.array(Device),
});
type Values = z.infer<typeof Values>;

const INITIAL: Values = {
  version: 1,
  on: false,
  address: {},
  desk: { variables: {}, keyFingerprint: null },
  paired: 0,
  devices: [],
};

/** The paired devices. Each has a token of its own. */
export class Devices {
  constructor(
    private readonly stored: RemoteFile,
    private readonly now: () => number,
  ) {}

  get all(): Device[] {
    return this.stored.values.devices.filter(
      ({ lastSeenAt, pairedAt }) => lastSeenAt !== null || this.now() - pairedAt < UNOPENED_LINK_MS,
    );
  }

  pair(name: string | null): { id: string; token: string } {
    const paired = this.stored.values.paired + 1;
    const token = randomBytes(24).toString("base64url");
    const id = `d${paired}`;
    const device = { id, name, digest: hash("sha256", token), pairedAt: this.now(), lastSeenAt: null };
    this.stored.change({ paired, devices: [...this.all, device] });
    return { id, token };
  }

  /** Digests are compared, so the time that this takes says nothing about a token. */
  withToken(token: string): Device | undefined {
    const digest = hash("sha256", token);
    return this.all.find((device) => device.digest === digest);
  }

  markSeen(id: string, userAgent = ""): void {
    const seen = (device: Device): Device => ({
      ...device,
      name: device.name ?? DEVICE_NAMES.exec(userAgent)?.[0] ?? null,
      lastSeenAt: this.now(),
    });
    this.stored.change({ devices: this.all.map((device) => (device.id === id ? seen(device) : device)) });
  }

  /** Takes an id or a name, or null for all. Returns the ids that were revoked. */
  revoke(name: string | null): string[] {
    const revoked = name === null ? this.all : [this.named(name)];
    this.stored.change({ devices: this.all.filter((device) => !revoked.includes(device)) });
    return revoked.map(({ id }) => id);
  }

  private named(name: string): Device {
    const wanted = name.trim().toLowerCase();
    const named = this.all.filter((device) => device.name?.toLowerCase() === wanted);
    const device = this.all.find(({ id }) => id === wanted) ?? (named.length === 1 ? named[0] : undefined);
    if (device) return device;
    throw new UsageError(
      named.length > 1
        ? `"${name}" is the name of ${named.map(({ id }) => id).join(" and ")}. Give one's id.`
        : `There is no device "${name}". \`pitwall remote status\` lists them.`,
    );
  }
}

/** What the phone page keeps across restarts. It is not in the journal, since every channel is sent that. */
export class RemoteFile {
  readonly #file: string;
  #values: Values | undefined;

  constructor(stateFolder: string) {
    this.#file = path.join(stateFolder, "remote.json");
  }

  get values(): Values {
    try {
      return (this.#values ??= existsSync(this.#file)
        ? Values.parse(JSON.parse(readFileSync(this.#file, "utf8")))
        : INITIAL);
    } catch {
      throw new Failure(
        `${this.#file} is damaged, or from a newer pitwall. Remove it, and pair your devices again.`,
      );
    }
  }

  change(change: Partial<Values>): void {
    const values = { ...this.values, ...change };
    replaceFile(this.#file, `${JSON.stringify(values, null, 2)}\n`, 0o600);
    this.#values = values;
  }
}
