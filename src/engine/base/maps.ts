interface MapLike<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value at `key`, which is computed and stored if there is none. */
export function getOrCompute<Key, Value>(
  map: MapLike<Key, Value>,
  key: Key,
  compute: (key: Key) => Value,
): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = compute(key)));
  return value;
}

export function pushTo<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  getOrCompute(lists, key, (): Item[] => []).push(item);
}
