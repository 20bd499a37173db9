import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { RemoteAddress } from "../../../protocol/commands/remote.ts";
import { Failure } from "../../../protocol/failure.ts";
import { replaceFile } from "../../base/replace-file.ts";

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
const Desk = z.object({ variables: z.record(z.string(), z.string()), keyFingerprint: z.string().nullable() });
export type Desk = z.infer<typeof Desk>;

const Values = z.object({
  version: z.literal(1),
  on: z.boolean(),
  address: RemoteAddress,
  desk: Desk,
  /** How many devices were ever paired, so that an id in the journal names one for good. */
  paired: z.int(),
  devices: z.array(Device),
});
type Values = z.infer<typeof Values>;

const NEVER_ON: Values = {
  version: 1,
  on: false,
  address: {},
  desk: { variables: {}, keyFingerprint: null },
  paired: 0,
  devices: [],
};

/** What the phone page keeps across restarts. It is not in the journal, since every channel is sent that. */
export class RemoteRecord {
  readonly #file: string;
  #values: Values | undefined;

  constructor(stateFolder: string) {
    this.#file = path.join(stateFolder, "remote.json");
  }

  get values(): Values {
    try {
      return (this.#values ??= existsSync(this.#file)
        ? Values.parse(JSON.parse(readFileSync(this.#file, "utf8")))
        : NEVER_ON);
    } catch {
      throw new Failure(
        "failed",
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
