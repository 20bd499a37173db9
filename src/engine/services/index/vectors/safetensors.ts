import { z } from "zod";

const Entry = z.object({
  dtype: z.string(),
  shape: z.array(z.int()),
  data_offsets: z.tuple([z.int(), z.int()]),
});

const READERS: Record<string, [size: number, read: (bytes: Buffer, at: number) => number] | undefined> = {
  F64: [8, (bytes, at) => bytes.readDoubleLE(at)],
  F32: [4, (bytes, at) => bytes.readFloatLE(at)],
  F16: [2, (bytes, at) => fromHalf(bytes.readUInt16LE(at))],
  I64: [8, (bytes, at) => Number(bytes.readBigInt64LE(at))],
  I32: [4, (bytes, at) => bytes.readInt32LE(at)],
  I8: [1, (bytes, at) => bytes.readInt8(at)],
};

function fromHalf(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const size = exponent === 0 ? fraction / 2 ** 24 : ((1024 + fraction) * (1 << exponent)) / 2 ** 25;
  return bits >> 15 ? -size : size;
}

/** The first tensor of a safetensors file whose name matches. The file is a length, a JSON header and the data. */
export function tensorIn(file: Buffer, name: RegExp): { shape: number[]; values: Float32Array } | undefined {
  const start = 8 + Number(file.readBigUInt64LE(0));
  const header = z.record(z.string(), z.unknown()).parse(JSON.parse(file.toString("utf8", 8, start)));
  const key = Object.keys(header).find((one) => name.test(one));
  if (key === undefined) return undefined;
  const {
    dtype,
    shape,
    data_offsets: [from, to],
  } = Entry.parse(header[key]);
  const [size, read] = READERS[dtype] ?? [];
  if (!size || !read) throw new Error(`its ${key} is stored as ${dtype}`);
  if (start + to > file.length) throw new Error("model.safetensors is cut short");
  const values = new Float32Array((to - from) / size);
  for (let at = 0; at < values.length; at++) values[at] = read(file, start + from + at * size);
  return { shape, values };
}
