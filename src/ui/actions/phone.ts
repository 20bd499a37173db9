import type { Results } from "../../protocol/commands.ts";
import { QR_COLOURS, qrLines } from "../../protocol/qr.ts";
import { type RemoteStatus, remoteLines } from "../../protocol/remote.ts";
import { lineBlocks } from "../sheets/sheet.ts";
import type { Cockpit } from "../store.ts";
import { confirm } from "./confirm.ts";
import { whenAnswered } from "./late.ts";
import { type Item, showItems } from "./pages.ts";
import { showLines, showPage } from "./report.ts";

export async function pairPhone(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("remote.on", {}), (pairing) =>
    showPairing(cockpit, pairing),
  );
}

/** The code comes first, so that it is whole on a screen of 24 rows. It needs block characters. */
function showPairing(cockpit: Cockpit, { url, notices }: Results["remote.on"]): void {
  const { ascii, plain } = cockpit.store.getState().limits;
  if (ascii || plain)
    return showLines(cockpit, "Open this on a phone; whoever has it can approve", [url, ...notices]);
  const rows = qrLines(url).map((row) => `${QR_COLOURS}${row}\x1b[0m`);
  showPage(cockpit, "Scan this with a phone; whoever has it can approve", (width) => [
    { key: "code", rows, text: url },
    ...lineBlocks("words", [url, ...notices], width),
  ]);
}

export async function showDevices(
  cockpit: Cockpit,
  request = cockpit.client.request("remote.status", {}),
): Promise<void> {
  await whenAnswered(cockpit, request, (status) => listDevices(cockpit, status));
}

function listDevices(cockpit: Cockpit, status: RemoteStatus): void {
  const asking = (label: string, text: string, change: () => Promise<RemoteStatus>): Item["action"] => ({
    label,
    run: () =>
      confirm(cockpit, {
        title: "Are you sure?",
        text,
        proceed: () => showDevices(cockpit, change()),
      }),
  });
  const lines = remoteLines(status);
  const firstDevice = lines.length - status.devices.length;
  const items = lines.map((line, index): Item => {
    const device = status.devices[index - firstDevice];
    const action = device
      ? asking("revoke", `${device.name} loses its access.`, () =>
          cockpit.client.request("remote.revoke", { device: device.id }),
        )
      : asking("turn the page off", "No device can connect until it is on again.", () =>
          cockpit.client.request("remote.off", {}),
        );
    return { lines: [line], action: device || status.on ? action : undefined };
  });
  showItems(cockpit, "The phone page", items);
}
