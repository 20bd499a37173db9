import { StringDecoder } from "node:string_decoder";

/** OSC, DCS, SOS, PM and APC. A line end closes one too, so that a stray opener hides one line at most. */
const STRING = String.raw`[\]PX^_][^\x07\x1b\n]*`;
const CSI = String.raw`\[[0-?]{0,128}[ -/]{0,2}`;
const SEQUENCE = new RegExp(
  String.raw`\x1b(?:${STRING}(?:\x07|\x1b\\)?|${CSI}[@-~]|[ -/]{0,2}[0-~])?|[\x00-\x06\x10-\x1a\x1c-\x1f\x7f-\x9f]+`,
  "g",
);
const UNFINISHED = new RegExp(String.raw`^\x1b(?:${STRING}|${CSI}|[ -/]{0,2})$`);
const MAX_SEQUENCE_LENGTH = 32_768;

/** CSI without window operations (t), printing (i) and screen checksums (y); cursor, keypad and character sets. */
const HARMLESS = /^\x1b(?:\[[0-?]*[ -/]*[@-hj-suvwxz-~]|[78=>DEHMc]|[()][0AB])$/;
/** "Scroll two billion times" would freeze the engine, whose emulator takes it literally. */
const HUGE_REPEAT = /\d{4}.*[ILMSTZb]$/;

/**
 * Turns a terminal's bytes into text that is safe to show on a real terminal. Only whole sequences that are
 * known to be harmless come out, however the bytes were split.
 */
export class EscapeFilter {
  private readonly decoder = new StringDecoder();
  private held = "";

  constructor(
    private readonly onText: (text: string) => void,
    /** Gets the body of each complete OSC sequence, in order with the text. */
    private readonly onOsc: (body: string) => void,
  ) {}

  write(bytes: Buffer): void {
    const all = this.held + this.decoder.write(bytes);
    const lastEscape = all.lastIndexOf("\x1b");
    const unfinished = lastEscape >= 0 && UNFINISHED.test(all.slice(lastEscape));
    const whole = unfinished ? all.slice(0, lastEscape) : all;
    this.held = all.slice(whole.length, whole.length + MAX_SEQUENCE_LENGTH);

    let text = "";
    let position = 0;
    for (const { 0: sequence, index } of whole.matchAll(SEQUENCE)) {
      text += whole.slice(position, index);
      position = index + sequence.length;
      if (HARMLESS.test(sequence) && !HUGE_REPEAT.test(sequence)) {
        text += sequence;
      } else if (sequence.startsWith("\x1b]") && sequence.endsWith("\x07")) {
        if (text) this.onText(text);
        text = "";
        this.onOsc(sequence.slice(2, -1));
      }
    }
    text += whole.slice(position);
    if (text) this.onText(text);
  }
}

/** Takes the remaining codes out of filtered text. A jump to the first column counts as a carriage return. */
export function withoutCodes(filtered: string): string {
  return filtered
    .replace(/\x1b\[[01]?G/g, "\r")
    .replace(SEQUENCE, "")
    .replace(/[\x07\x0b\x0c\x0e\x0f]/g, "");
}

/** Spells out the characters that would act on a terminal or reorder the text around them. */
export function spellOutControls(text: string): string {
  return text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x80 ? `^${String.fromCharCode(code ^ 0x40)}` : `<U+${code.toString(16).padStart(4, "0")}>`;
  });
}
