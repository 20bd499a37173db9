import { pairPhone, showDevices } from "../../actions/phone.ts";
import { composeExport, composeImport, showTools } from "../../actions/sharing.ts";
import { offerTakeover } from "../../actions/take-over.ts";
import { ANY_PAGE as modes, onTask, section } from "./binding.ts";

export const SHARING = section("Phones, teammates and tools", "share", {
  phone: { keys: [], help: "Pair a phone", modes, run: pairPhone },
  devices: { keys: [], help: "List and revoke devices", modes, run: (cockpit) => showDevices(cockpit) },
  export: { keys: [], help: "Export the task", ...onTask(composeExport) },
  import: { keys: [], help: "Import a task", modes, run: composeImport },
  tools: { keys: [], help: "List skills and tool servers", modes, run: showTools },
  claude: { keys: [], help: "Take over from Claude Code", modes, run: offerTakeover },
});
