/** A fetch that reports each response's headers, and gives up when no byte comes for a while. A ping counts as bytes. */
export function watchfulFetch(idleSeconds: number, onHeaders: (headers: Headers) => void): typeof fetch {
  return async (url, init) => {
    const silence = new AbortController();
    const timer = setTimeout(
      () => silence.abort(new Error(`silent for ${idleSeconds} s`)),
      idleSeconds * 1000,
    ).unref();
    const signal = AbortSignal.any([silence.signal, ...(init?.signal ? [init.signal] : [])]);
    const response = await fetch(url, { ...init, signal });
    onHeaders(response.headers);
    if (response.ok && response.headers.get("content-type")?.includes("text/html")) {
      silence.abort();
      return Response.json(
        { type: "error", error: { type: "not_found_error", message: "the address answers with a web page" } },
        { status: 404 },
      );
    }
    const watched = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        timer.refresh();
        stream.enqueue(chunk);
      },
      flush: () => clearTimeout(timer),
    });
    return new Response(response.body?.pipeThrough(watched), response);
  };
}
