import path from "node:path";
import type { RemoteAddress } from "../../protocol/commands/remote.ts";
import { UsageError } from "../../protocol/failure.ts";
import { remoteLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { type JsonOption, print, printNotices, printReport, styled } from "../shared/output.ts";

type Options = JsonOption & Partial<Record<"name" | "host" | "port" | "url" | "cert" | "key", string>>;

export const remote = defineCommand({
  description: "turn the phone page on, and pair a device with a QR code",
  examples: [
    "pitwall remote --name phone",
    "pitwall remote status",
    "pitwall remote revoke phone",
    "pitwall remote off",
  ],
  options: {
    "--name <name>": "what to call the device",
    "--host <address>": "listen there instead of on loopback",
    "--port <port>": "by default 7433, if it is free",
    "--url <address>": "what the phone opens, behind a proxy such as `tailscale serve`",
    "--cert <file>": "a TLS certificate, in PEM",
    "--key <file>": "its private key",
  },
  run: pair,
  subcommands: {
    status: defineCommand({
      description: "say whether the page is on, and list the devices",
      async run(options) {
        printReport(options, await request("remote.status", {}), remoteLines);
      },
    }),

    revoke: defineCommand<{ all?: boolean }>({
      description: "end a device's access at once",
      arguments: { "[device]": "its id or name" },
      options: { "--all": "every device" },
      async run({ all = false, json }, device: string | undefined) {
        if (all === (device !== undefined)) throw new UsageError("Name one device, or give --all.");
        const status = await request("remote.revoke", { device: device ?? null });
        printReport({ json }, status, remoteLines);
      },
    }),

    off: defineCommand({
      description: "turn the page off; devices stay paired",
      async run(options) {
        printReport(options, await request("remote.off", {}), remoteLines);
      },
    }),
  },
});

async function pair(options: Options): Promise<void> {
  const params = { name: options.name, address: addressIn(options) };
  const { url, device, notices } = await request("remote.on", params);
  const code = await qrCode(url);
  print(options, { url, device }, () => [
    ...code,
    "",
    styled(url, "bold"),
    `This link is the key of one device, ${device}: open it within an hour, and share it with nobody.`,
    `\`pitwall remote revoke ${device}\` ends it, and \`pitwall remote off\` closes the page.`,
  ]);
  printNotices(notices);
}

function addressIn({ host, port, url, cert, key }: Options): RemoteAddress | undefined {
  if ((cert === undefined) !== (key === undefined)) throw new UsageError("Give both --cert and --key.");
  const address = {
    host: host?.replace(/^\[(.*)\]$/, "$1"),
    port: port === undefined ? undefined : /^\d+$/.test(port) ? Number(port) : -1,
    url,
    tls:
      cert === undefined || key === undefined
        ? undefined
        : { cert: path.resolve(cert), key: path.resolve(key) },
  };
  return Object.values(address).some((value) => value !== undefined) ? address : undefined;
}

async function qrCode(url: string): Promise<string[]> {
  const { QR_COLOURS, qrLines } = await import("../../protocol/present/qr.ts");
  return process.stdout.isTTY && process.stdout.hasColors(256) && !process.env.NO_COLOR
    ? qrLines(url).map((line) => `${QR_COLOURS}${line}\x1b[0m`)
    : qrLines(url, { lightInk: true });
}
