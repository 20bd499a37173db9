import { type Client, EngineGone } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { toast } from "./actions.ts";

/** A busy task changes many times a second, and a device's requests are limited. */
const PAUSE_MS = 250;

/** Runs `load` when `version` or the connection has changed, one at a time, and always for the latest. */
export function loader(
  load: (client: Client) => Promise<void>,
): (client: Client | null, version: unknown) => void {
  let wanted: { client: Client; version: unknown } | undefined;
  let loaded: typeof wanted;
  let isLoading = false;

  async function catchUp(): Promise<void> {
    isLoading = true;
    while (wanted && wanted !== loaded) {
      loaded = wanted;
      await load(wanted.client).catch((error: unknown) => {
        if (!(error instanceof EngineGone)) toast(messageOf(error), "error");
      });
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    isLoading = false;
  }

  return (client, version) => {
    if (!client || (client === wanted?.client && version === wanted.version)) return;
    wanted = { client, version };
    if (!isLoading) void catchUp();
  };
}
