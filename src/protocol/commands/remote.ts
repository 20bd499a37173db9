import { z } from "zod";
import type { TaskOutcome } from "../views.ts";

// Commands about the phone page, its devices and notifications.

const PORT_RANGE = "A port is a whole number from 1 to 65535, or 0 for any free one.";
const ORIGIN = "The public address is http:// or https:// and a host, with no path.";

/** Where the phone page listens. */
export const RemoteAddress = z.object({
  host: z
    .string()
    .regex(/^[\w.:%-]+$/, "The host is a name or an IP address, with no scheme.")
    .optional(),
  port: z.int(PORT_RANGE).min(0, PORT_RANGE).max(65535, PORT_RANGE).optional(),
  /** What the phone opens, where a proxy or a certificate gives the page another name. */
  url: z
    .string()
    .refine((url) => URL.canParse(url) && /^https?:\/\/[^/?#@]+\/?$/i.test(url), ORIGIN)
    .optional(),
  /** Absolute paths of PEM files. */
  tls: z.object({ cert: z.string(), key: z.string() }).optional(),
});
export type RemoteAddress = z.infer<typeof RemoteAddress>;

export const REMOTE_COMMANDS = {
  /** Turns the page on and makes a token for one more device. Without `address`, the last one holds. */
  "remote.on": z.object({
    name: z
      .string()
      .trim()
      .min(1, "The name is empty.")
      .max(40, "A name has at most 40 characters.")
      .optional(),
    address: RemoteAddress.optional(),
  }),
  "remote.off": z.object({}),
  "remote.status": z.object({}),
  /** `device` is an id or a name. Null revokes every device. */
  "remote.revoke": z.object({ device: z.string().nullable() }),
  /** Starts a task in a known project, with the key and variables that the page was turned on with. */
  "remote.start": z.object({
    project: z.string(),
    goal: z.string(),
    plan: z.boolean().optional(),
  }),
  /** As `task.say`, from a channel that is not the person's shell: the task keeps its key, model address and variables. */
  "remote.say": z.object({ task: z.string(), text: z.string() }),
  /** Sends one notification to each endpoint. */
  "notify.test": z.object({}),
};

export interface DeviceView {
  id: string;
  name: string;
  pairedAt: string;
  /** Null until its link has been opened. */
  lastSeenAt: string | null;
  connected: boolean;
}

export interface RemoteStatus {
  on: boolean;
  /** Without a token. Null while the page is off. */
  url: string | null;
  /** Why a page that was on did not come back. */
  problem: string | null;
  devices: DeviceView[];
}

export interface DevicePairing {
  /** Holds the device's token, which is shown this once. */
  url: string;
  device: string;
  notices: string[];
}

export interface Delivery {
  endpoint: string;
  error: string | null;
}

export interface RemoteResults {
  "remote.on": DevicePairing;
  "remote.off": RemoteStatus;
  "remote.status": RemoteStatus;
  "remote.revoke": RemoteStatus;
  "remote.start": TaskOutcome;
  "remote.say": TaskOutcome;
  "notify.test": Delivery[];
}
