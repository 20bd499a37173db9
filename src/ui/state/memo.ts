/** Caches the result for each immutable object at the last width, since wrapping is the slow part of a frame. */
export function memoizeByWidth<Input extends object, Result>(
  compute: (input: Input, width: number) => Result,
): (input: Input, width: number) => Result {
  const cache = new WeakMap<Input, { width: number; result: Result }>();
  return (input, width) => {
    const last = cache.get(input);
    if (last?.width === width) return last.result;
    const result = compute(input, width);
    cache.set(input, { width, result });
    return result;
  };
}

/** Caches the result at the last width, for content that is fixed. */
export function cacheByWidth<Result>(compute: (width: number) => Result): (width: number) => Result {
  let last: { width: number; result: Result } | undefined;
  return (width) => {
    if (last?.width !== width) last = { width, result: compute(width) };
    return last.result;
  };
}

/** Caches the result for each immutable object. */
export function memoize<Input extends object, Result>(
  compute: (input: Input) => Result,
): (input: Input) => Result {
  const cache = new WeakMap<Input, { result: Result }>();
  return (input) => {
    const entry = cache.get(input) ?? { result: compute(input) };
    cache.set(input, entry);
    return entry.result;
  };
}
