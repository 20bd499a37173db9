import path from "node:path";
import type { Command } from "commander";
import type { RemoteAddress } from "../../protocol/commands/remote.ts";
import { UsageError } from "../../protocol/failure.ts";
import { remoteLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  print,
  printNotices,
  printReport,
  styled,
} from "../shared/output.ts";

type Options = JsonOption & Partial<Record<"name" | "host" | "port" | "url" | "cert" | "key", string>>;

export function remote(program: Command): void {
  const command = program
    .command("remote")
    .description("turn the phone page on, and pair a device with a QR code")
    .addHelpText(
      ...examples(
        "pitwall remote --name phone",
        "pitwall remote status",
        "pitwall remote revoke phone",
        "pitwall remote off",
      ),
    )
    .option("--name <name>", "what to call the device")
    .option("--host <address>", "listen there instead of on loopback")
    .option("--port <port>", "by default 7433, if it is free")
    .option("--url <address>", "what the phone opens, behind a proxy such as `tailscale serve`")
    .option("--cert <file>", "a TLS certificate, in PEM")
    .option("--key <file>", "its private key")
    .option(...JSON_OPTION)
    .action(pair);
  // Commander gives an option to the outermost command that has it.
  const json = (): JsonOption => command.opts();

  command
    .command("status")
    .description("say whether the page is on, and list the devices")
    .option(...JSON_OPTION)
    .action(async () => {
      printReport(json(), await request("remote.status", {}), remoteLines);
    });

  command
    .command("revoke")
    .description("end a device's access at once")
    .argument("[device]", "its id or name")
    .option("--all", "every device")
    .option(...JSON_OPTION)
    .action(async (device: string | undefined, { all = false }: { all?: boolean }) => {
      if (all === (device !== undefined)) throw new UsageError("Name one device, or give --all.");
      const status = await request("remote.revoke", { device: device ?? null });
      printReport(json(), status, remoteLines);
    });

  command
    .command("off")
    .description("turn the page off; devices stay paired")
    .option(...JSON_OPTION)
    .action(async () => {
      printReport(json(), await request("remote.off", {}), remoteLines);
    });
}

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
