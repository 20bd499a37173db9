import { createInterface } from "node:readline";
import { messageOf } from "../../protocol/failure.ts";
import { NO_BROWSER } from "../../protocol/present/reports.ts";
import { PASTE_ADVICE, signedInLine, toolsParts } from "../../protocol/present/tools.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { print, printReport, printStderr, styled } from "../shared/output.ts";

const SERVER_ARGUMENT = { "<server>": "an HTTP server's name, as `pitwall tools` lists it" };

const login = defineCommand<{ browser: boolean }>({
  description: "sign in to an MCP server, with OAuth",
  arguments: SERVER_ARGUMENT,
  options: { "--no-browser": "only print the address, to open on any machine" },
  run: (options, server: string) =>
    withEngine(async (client) => {
      const { beginSignIn } = await import("../../ui/desktop/sign-in.ts");
      const { openInBrowser } = await import("../../ui/desktop/desktop.ts");
      const signIn = await beginSignIn(client, { server });
      printStderr(`Sign in to ${server} at:\n\n${signIn.url}\n\n${PASTE_ADVICE}`);
      if (options.browser && !(await openInBrowser(signIn.url, process.env)))
        printStderr(NO_BROWSER, "yellow");
      const input = createInterface({ input: process.stdin }).on("line", (line) => {
        try {
          if (line.trim()) signIn.paste(line.trim());
        } catch (error) {
          printStderr(messageOf(error), "yellow");
        }
      });
      await signIn.done.finally(() => input.close());
      print(options, { server, signedIn: true }, () => [styled(signedInLine(server))]);
    }),
});

const logout = defineCommand({
  description: "sign out of an MCP server, and revoke its tokens",
  arguments: SERVER_ARGUMENT,
  async run(options, server: string) {
    printReport(options, await request("tools.logout", { server }), ({ summary }) => [summary]);
  },
});

export const tools = defineCommand({
  description: "list the skills and MCP servers that agents get, and sign in to servers",
  examples: ["pitwall tools t3", "pitwall tools login tracker", "pitwall tools logout tracker"],
  arguments: { "[task]": "show this task's, with each server's state and tools" },
  subcommands: { login, logout },
  async run(options, task: string | undefined) {
    printReport(options, await request("tools.list", { task }), (report) =>
      toolsParts(report).flatMap(({ lines }) => lines),
    );
  },
});
