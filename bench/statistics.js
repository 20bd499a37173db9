export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** The median of `times` runs of `measure`, one after another. */
export async function medianOf(times, measure) {
  const values = [];
  for (let run = 0; run < times; run++) values.push(await measure(run));
  return median(values);
}

export function sum(values) {
  return [...values].reduce((total, value) => total + value, 0);
}
