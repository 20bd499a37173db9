import { expect, test } from "vitest";
import { segment } from "../../src/ui/text/lines.ts";

test("the quick way of segmenting agrees with Intl on every character that takes it", () => {
  const all = Array.from({ length: 0x10000 }, (_, code) => String.fromCharCode(code));
  const quick = all.filter((character) => Array.isArray(segment(character)));
  expect(quick).toEqual(expect.arrayContaining([..."a─┃╭日\x1b"]));
  const intl = new Intl.Segmenter();
  const joined = quick.filter((each) => [...intl.segment(`a${each}${each}가`)].length !== 4);
  expect(joined).toEqual([]);
  expect(Array.from(segment("e\u0301─"), ({ index }) => index)).toEqual([0, 2]);
});
