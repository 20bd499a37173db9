import { extendLog, loadLogAround, searchLog } from "../connection/logs.ts";
import { conversationBlocks, keyOfEntry, searchableText } from "../content/conversation.ts";
import type { View } from "./view.ts";

export const conversation: View = {
  name: "Conversation",
  follows: true,
  besideTerminal: true,
  load: (_cockpit, loaded) => (width, moment, reader) => {
    const task = moment.state.engine.tasks[loaded.id] ?? loaded;
    return conversationBlocks({ ...moment, task }, width, reader);
  },
  beyond: {
    reach: extendLog,
    start: (cockpit, task) => loadLogAround(cockpit, task, 0),
    async seek(cockpit, task, pattern, direction) {
      const found = await searchLog(cockpit, task, direction, (entry) => pattern.test(searchableText(entry)));
      if (found) await loadLogAround(cockpit, task, found.seq);
      return found && keyOfEntry(found);
    },
  },
};
