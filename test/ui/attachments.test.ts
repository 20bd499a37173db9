import { expect, test } from "vitest";
import { addressesIn } from "../../src/protocol/attachments.ts";
import { attachmentsOf, holdImage, markAsGenerated } from "../../src/ui/actions/composer.ts";
import { droppedImages } from "../../src/ui/desktop/images.ts";

const FILES = ["/a/my shot.png", "/a/it's.JPG", "/a/10.15\u202fAM.png", "/a/notes.txt"];

test.for([
  ["/a/my\\ shot.png ", [0]],
  ["'/a/my shot.png' '/a/it'\\''s.JPG' ", [0, 1]],
  ['"/a/my shot.png"', [0]],
  ["/a/my shot.png\n/a/it's.JPG", [0, 1]],
  ["file:///a/my%20shot.png\n", [0]],
  ["/a/10.15\u202fAM.png", [2]],
  ["/a/notes.txt", []],
  ["/a/gone.png", []],
  ["see /a/my\\ shot.png", []],
  [" ", []],
])("the paste %j holds the images %j", ([paste, expected]) => {
  expect(droppedImages(paste, (file) => FILES.includes(file))).toEqual(expected.map((index) => FILES[index]));
});

test("an address ends before the sentence's punctuation", () => {
  expect(
    addressesIn("See [it](https://a.example/x_(y)), <http://b.example/?q=1>. And 'https://c.example'!"),
  ).toEqual(["https://a.example/x_(y)", "http://b.example/?q=1", "https://c.example"]);
});

test("only marks that this cockpit made attach an image, and a goal that it filled in allows no address", () => {
  const cockpit = {};
  const image = { name: "a [1].png", base64: "AAAA" };
  const mark = holdImage(cockpit, image);
  markAsGenerated(cockpit, "Error at https://log.example/1");
  expect(attachmentsOf(cockpit, `${mark} ${mark} https://log.example/1 https://mine.example`)).toEqual({
    images: [image],
    addresses: ["https://mine.example"],
  });
  expect(() => attachmentsOf({}, mark)).toThrow("no longer holds");
});
